//! Arrays in global and shared memory.

use std::marker::PhantomData;

use super::statement::{Builtin, Level, Primitive};
use super::values::known;
use super::{Builder, Index, Kind};
use crate::ir::Id;
use crate::{Element, Expr, IntoExpr};

/// Marks an [`Array`] that can only be read.
#[derive(Clone, Copy, Debug)]
pub enum ReadOnly {}

/// Marks an [`Array`] that can be read and written.
#[derive(Clone, Copy, Debug)]
pub enum ReadWrite {}

/// A flat array in global or shared memory.
///
/// A checked kernel skips an access that is out of range, reads zero for it, and reports a
/// [`Fault`](super::Fault). If two threads use one element with no barrier between them, and one
/// writes it other than atomically, the value is unspecified.
#[derive(Clone, Copy, Debug)]
pub struct Array<'k, T, Access = ReadWrite> {
    pub(super) builder: Builder<'k>,
    pub(super) number: usize,
    marker: PhantomData<(T, Access)>,
}

/// An array that the kernel only reads.
///
/// ```compile_fail,E0599
/// halocline_codegen::Kernel::build("clear", |k| k.input::<f64>("x").store(0, 0.0));
/// ```
pub type Input<'k, T> = Array<'k, T, ReadOnly>;

impl<'k, T: Element, Access: Copy> Array<'k, T, Access> {
    pub(super) fn new(builder: Builder<'k>, number: usize) -> Self {
        Self {
            builder,
            number,
            marker: PhantomData,
        }
    }

    /// How many elements it has.
    pub fn len(self) -> Expr<'k, i64> {
        match self.builder.parameter(self.number).kind {
            Kind::Shared(len) | Kind::Scratch(len) => len.into_index(),
            _ => self.builder.builtin(Builtin::Len(self.number), Level::Grid),
        }
    }

    /// Reads an element, now: a later store does not change the result.
    #[track_caller]
    pub fn at(self, index: impl Index<'k>) -> Expr<'k, T> {
        self.load(index, None)
    }

    /// `settled` promises that nothing writes the element while that group reads it.
    #[track_caller]
    pub(super) fn load(self, index: impl Index<'k>, settled: Option<Level>) -> Expr<'k, T> {
        let load = Primitive::Load {
            array: self.number,
            settled,
        };
        self.builder.compute(load, &[self.index(index)])
    }

    /// Refuses an index that is already known to be out of range.
    #[track_caller]
    pub(super) fn index(self, index: impl Index<'k>) -> Id {
        let index = index.into_index();
        let len = match self.builder.parameter(self.number).kind {
            Kind::Shared(len) | Kind::Scratch(len) => Some(len as i64),
            _ => None,
        };
        if let Some((index, len)) = known(index)
            .zip(len)
            .filter(|&(i, len)| !(0..len).contains(&i))
        {
            self.builder.refuse(format!(
                "index {index} is outside an array of {len} elements"
            ));
        }
        self.builder.id(index)
    }
}

impl<'k, T: Element> Array<'k, T> {
    /// Writes an element.
    #[track_caller]
    pub fn store(self, index: impl Index<'k>, value: impl IntoExpr<'k, T>) {
        let arguments = [self.index(index), self.builder.id(value.into_expr())];
        self.builder
            .effect(Primitive::Store { array: self.number }, &arguments);
    }
}
