//! The statements of an explicit kernel. Whatever has an effect, or depends on when it happens, is
//! a statement; its result enters the pure graph as a [`Node::Local`](crate::ir::Node::Local).

use std::fmt;
use std::panic::Location;

use crate::Type;
use crate::ir::Id;

/// A line of the user's program.
pub(crate) type At = &'static Location<'static>;

/// A set of threads. Each lies within all greater ones, so this also says how uniform a value is:
/// it is the same for all threads of such a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// This many consecutive threads of a block.
    Tile(u32),
    /// A thread block.
    Block,
    /// All threads of the launch.
    Grid,
}

impl Level {
    pub(crate) const THREAD: Self = Self::Tile(1);
    pub(crate) const WARP: Self = Self::Tile(32);
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tile(size) => write!(f, "tile of {size}"),
            Self::Block => f.write_str("block"),
            Self::Grid => f.write_str("grid"),
        }
    }
}

/// A value that is fixed for a thread's whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    /// A component of `threadIdx`, `blockIdx`, `blockDim` or `gridDim`.
    Register(&'static str, char),
    /// An accessor of a cooperative group, and the component if it returns a `dim3`.
    Accessor(Level, &'static str, Option<char>),
    /// The length of an array.
    Len(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub ty: Type,
    /// The body in which it may be used.
    pub scope: usize,
    /// How uniform it is at best. The analysis lowers this by what it depends on.
    pub uniform: Level,
    pub builtin: Option<Builtin>,
}

/// The body of a branch or loop. Scope 0 is the kernel's own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope {
    pub parent: Option<usize>,
    pub at: At,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AtomicOp {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    CompareExchange,
}

/// A statement with no body. The comments list its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Primitive {
    /// Index. `settled` marks a slot that barriers keep constant while that group reads it.
    Load {
        array: usize,
        settled: Option<Level>,
    },
    /// Index, value.
    Store {
        array: usize,
    },
    /// Index, then the operands.
    Atomic {
        array: usize,
        op: AtomicOp,
    },
    /// A value, which our own code knows to be uniform over this group.
    Uniform(Level),
    Fence,
    Sync(Level),
    /// Value, lane. `method` is the tile's.
    Shuffle {
        size: u32,
        method: &'static str,
    },
    /// Value, distance. It needs a full warp, but no header.
    WarpShuffleDown,
    /// Predicate. `method` is the tile's.
    Vote {
        size: u32,
        method: &'static str,
    },
    /// Offset in `to`, offset in `from`, count; all in elements.
    Copy {
        group: Level,
        to: usize,
        from: usize,
        alignment: Option<u32>,
    },
    /// Waits for all copies but the newest `pending`.
    Wait {
        group: Level,
        pending: Option<u32>,
    },
}

impl Primitive {
    /// The group whose threads must all reach it, and what to call it in an error.
    pub(crate) fn collective(self) -> Option<(Level, &'static str)> {
        Some(match self {
            Self::Sync(group) => (group, "barrier"),
            Self::Shuffle { size, .. } => (Level::Tile(size), "shuffle"),
            Self::WarpShuffleDown => (Level::WARP, "shuffle"),
            Self::Vote { size, .. } => (Level::Tile(size), "vote"),
            Self::Copy { group, .. } => (group, "copy"),
            Self::Wait { group, .. } => (group, "wait"),
            _ => return None,
        })
    }
}

/// Statements, and the values that they hand on at their end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    pub scope: usize,
    pub statements: Vec<Statement>,
    pub yields: Vec<Id>,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    Primitive(Primitive),
    /// Its argument is the condition.
    Branch {
        then: Body,
        otherwise: Body,
    },
    /// Its arguments are the first values of `carried`, then the start, end and step.
    For {
        counter: usize,
        carried: Vec<usize>,
        body: Body,
    },
    /// Its arguments are the first values of `carried`. `test` yields the condition.
    While {
        carried: Vec<usize>,
        test: Body,
        body: Body,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub form: Form,
    pub arguments: Vec<Id>,
    /// The locals that it defines for the statements after it.
    pub results: Vec<usize>,
    /// Its place in the kernel's list of sites.
    pub site: usize,
    pub at: At,
}

impl Statement {
    pub(crate) fn bodies(&self) -> Vec<&Body> {
        match &self.form {
            Form::Primitive(_) => Vec::new(),
            Form::Branch { then, otherwise } => vec![then, otherwise],
            Form::For { body, .. } => vec![body],
            Form::While { test, body, .. } => vec![test, body],
        }
    }
}
