//! The grid and the block: where a thread is among the others.

use super::statement::{Builtin, Level};
use super::{Builder, Index, Range};
use crate::{Element, Expr};

/// CUDA's `dim3`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the components are CUDA's")]
pub struct Dim3<'k> {
    pub x: Expr<'k, u32>,
    pub y: Expr<'k, u32>,
    pub z: Expr<'k, u32>,
}

impl<'k> Dim3<'k> {
    fn new(component: impl Fn(char) -> Expr<'k, u32>) -> Self {
        Self {
            x: component('x'),
            y: component('y'),
            z: component('z'),
        }
    }

    fn wide(self) -> [Expr<'k, i64>; 3] {
        [self.x, self.y, self.z].map(Expr::cast)
    }

    pub(super) fn volume(self) -> Expr<'k, i64> {
        let [x, y, z] = self.wide();
        x * y * z
    }

    /// The place of this index among those below `extents`, with x fastest.
    pub(super) fn rank_in(self, extents: Self) -> Expr<'k, i64> {
        let ([x, y, z], [nx, ny, _]) = (self.wide(), extents.wide());
        (z * ny + y) * nx + x
    }
}

/// All threads of the launch: CUDA's `grid_group`. Its collectives are those of
/// [`Group`](super::Group), and any of them makes the launch cooperative.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'k>(pub(super) Builder<'k>);

/// The threads of this block: CUDA's `thread_block`. Its collectives are those of
/// [`Group`](super::Group) and [`CopyGroup`](super::CopyGroup).
#[derive(Clone, Copy, Debug)]
pub struct Block<'k>(pub(super) Builder<'k>);

impl<'k> Builder<'k> {
    /// The grid group.
    pub fn grid(self) -> Grid<'k> {
        Grid(self)
    }

    /// The block group.
    pub fn block(self) -> Block<'k> {
        Block(self)
    }

    /// `threadIdx`.
    pub fn thread_idx(self) -> Dim3<'k> {
        self.register("threadIdx", Level::THREAD)
    }

    /// `blockIdx`.
    pub fn block_idx(self) -> Dim3<'k> {
        self.register("blockIdx", Level::Block)
    }

    /// `blockDim`.
    pub fn block_dim(self) -> Dim3<'k> {
        self.register("blockDim", Level::Grid)
    }

    /// `gridDim`.
    pub fn grid_dim(self) -> Dim3<'k> {
        self.register("gridDim", Level::Grid)
    }

    fn register(self, name: &'static str, uniform: Level) -> Dim3<'k> {
        Dim3::new(|component| self.builtin(Builtin::Register(name, component), uniform))
    }

    pub(super) fn accessor<T: Element>(
        self,
        group: Level,
        name: &'static str,
        uniform: Level,
    ) -> Expr<'k, T> {
        self.builtin(Builtin::Accessor(group, name, None), uniform)
    }

    fn accessor3(self, group: Level, name: &'static str, uniform: Level) -> Dim3<'k> {
        Dim3::new(|component| {
            self.builtin(Builtin::Accessor(group, name, Some(component)), uniform)
        })
    }
}

impl<'k> Grid<'k> {
    /// Whether the grid can be synced, that is, whether the launch is cooperative.
    pub fn is_valid(self) -> Expr<'k, bool> {
        self.0.accessor(Level::Grid, "is_valid", Level::Grid)
    }

    /// This thread's number in the grid.
    pub fn thread_rank(self) -> Expr<'k, u64> {
        self.0.accessor(Level::Grid, "thread_rank", Level::THREAD)
    }

    /// This block's number in the grid.
    pub fn block_rank(self) -> Expr<'k, u64> {
        self.0.accessor(Level::Grid, "block_rank", Level::Block)
    }

    /// The threads in the grid.
    pub fn num_threads(self) -> Expr<'k, u64> {
        self.0.accessor(Level::Grid, "num_threads", Level::Grid)
    }

    /// The older name of [`num_threads`](Self::num_threads).
    pub fn size(self) -> Expr<'k, u64> {
        self.0.accessor(Level::Grid, "size", Level::Grid)
    }

    /// The blocks in the grid.
    pub fn num_blocks(self) -> Expr<'k, u64> {
        self.0.accessor(Level::Grid, "num_blocks", Level::Grid)
    }

    /// The shape of the grid, in blocks.
    pub fn dim_blocks(self) -> Dim3<'k> {
        self.0.accessor3(Level::Grid, "dim_blocks", Level::Grid)
    }

    /// The older name of [`dim_blocks`](Self::dim_blocks).
    pub fn group_dim(self) -> Dim3<'k> {
        self.0.accessor3(Level::Grid, "group_dim", Level::Grid)
    }

    /// This block's place in the grid.
    pub fn block_index(self) -> Dim3<'k> {
        self.0.accessor3(Level::Grid, "block_index", Level::Block)
    }

    /// The numbers below `end`, dealt out among the blocks. All threads of a block get the same
    /// ones, so the loop may hold block barriers.
    pub fn block_strided(self, end: impl Index<'k>) -> Range<'k> {
        let step = self.0.grid_dim().volume();
        Range {
            step,
            ..self.0.range(self.0.block().index(), end)
        }
    }
}

impl<'k> Block<'k> {
    /// This block's number in the grid, as an index.
    pub fn index(self) -> Expr<'k, i64> {
        self.0.block_idx().rank_in(self.0.grid_dim())
    }

    /// This thread's number in the block.
    pub fn thread_rank(self) -> Expr<'k, u32> {
        self.0.accessor(Level::Block, "thread_rank", Level::THREAD)
    }

    /// This block's place in the grid.
    pub fn group_index(self) -> Dim3<'k> {
        self.0.accessor3(Level::Block, "group_index", Level::Block)
    }

    /// This thread's place in the block.
    pub fn thread_index(self) -> Dim3<'k> {
        self.0
            .accessor3(Level::Block, "thread_index", Level::THREAD)
    }

    /// The shape of the block, in threads.
    pub fn dim_threads(self) -> Dim3<'k> {
        self.0.accessor3(Level::Block, "dim_threads", Level::Grid)
    }

    /// The older name of [`dim_threads`](Self::dim_threads).
    pub fn group_dim(self) -> Dim3<'k> {
        self.0.accessor3(Level::Block, "group_dim", Level::Grid)
    }

    /// The threads in the block.
    pub fn num_threads(self) -> Expr<'k, u32> {
        self.0.accessor(Level::Block, "num_threads", Level::Grid)
    }

    /// The older name of [`num_threads`](Self::num_threads).
    pub fn size(self) -> Expr<'k, u32> {
        self.0.accessor(Level::Block, "size", Level::Grid)
    }
}
