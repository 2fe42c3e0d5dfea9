//! Atomic operations on arrays. All are relaxed, as CUDA's are: order them with a barrier or a fence.

use super::statement::{AtomicOp, Primitive};
use super::{Array, Index};
use crate::{Expr, Integer, IntoExpr, Number};

/// An element type with atomic operations: the numbers of 4 and 8 bytes.
pub trait Atomic: Number {}

impl Atomic for i32 {}
impl Atomic for u32 {}
impl Atomic for i64 {}
impl Atomic for u64 {}
impl Atomic for f32 {}
impl Atomic for f64 {}

macro_rules! atomics {
    ($($(#[$doc:meta])* $op:ident => $plain:ident, $fetch:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $plain(self, index: impl Index<'k>, value: impl IntoExpr<'k, T>) {
            let _ = self.$fetch(index, value);
        }

        #[doc = concat!("Like [`", stringify!($plain), "`](Self::", stringify!($plain), "), and returns the old value.")]
        #[track_caller]
        pub fn $fetch(self, index: impl Index<'k>, value: impl IntoExpr<'k, T>) -> Expr<'k, T> {
            self.atomic(AtomicOp::$op, index, &[value.into_expr()])
        }
    )*};
}

impl<'k, T: Atomic> Array<'k, T> {
    atomics! {
        /// Adds to an element. Float sums depend on the order in which threads arrive, and in global
        /// memory a GPU treats `f32` subnormals as zero.
        Add => atomic_add, fetch_add;
        /// Replaces an element by its [`min`](Expr::min) with `value`.
        Min => atomic_min, fetch_min;
        /// Replaces an element by its [`max`](Expr::max) with `value`.
        Max => atomic_max, fetch_max;
    }

    /// Replaces an element, and returns the old value.
    #[track_caller]
    pub fn exchange(self, index: impl Index<'k>, value: impl IntoExpr<'k, T>) -> Expr<'k, T> {
        self.atomic(AtomicOp::Exchange, index, &[value.into_expr()])
    }

    #[track_caller]
    fn atomic(self, op: AtomicOp, index: impl Index<'k>, operands: &[Expr<'k, T>]) -> Expr<'k, T> {
        let mut arguments = vec![self.index(index)];
        arguments.extend(operands.iter().map(|&operand| self.builder.id(operand)));
        self.builder.compute(
            Primitive::Atomic {
                array: self.number,
                op,
            },
            &arguments,
        )
    }
}

impl<'k, T: Atomic + Integer> Array<'k, T> {
    atomics! {
        /// Applies `&` to an element.
        And => atomic_and, fetch_and;
        /// Applies `|` to an element.
        Or => atomic_or, fetch_or;
        /// Applies `^` to an element.
        Xor => atomic_xor, fetch_xor;
    }

    /// Replaces an element by `new` if it equals `expected`. Returns the old value either way.
    #[track_caller]
    pub fn compare_exchange(
        self,
        index: impl Index<'k>,
        expected: impl IntoExpr<'k, T>,
        new: impl IntoExpr<'k, T>,
    ) -> Expr<'k, T> {
        self.atomic(
            AtomicOp::CompareExchange,
            index,
            &[expected.into_expr(), new.into_expr()],
        )
    }
}
