//! Rust's operators on expressions.

use std::{iter, ops};

use super::{Expr, IntoExpr};
use crate::ir::Op;
use crate::{Float, Integer, Logical, Number};

macro_rules! operator {
    ($bound:ident, $op:ident, $name:ident::$method:ident, $assign:ident::$assign_method:ident,
     [$($literal:ty),*]) => {
        impl<'k, T: $bound, R: IntoExpr<'k, T>> ops::$name<R> for Expr<'k, T> {
            type Output = Self;
            fn $method(self, other: R) -> Self {
                self.binary(Op::$op, other)
            }
        }
        impl<'k, T: $bound, R: IntoExpr<'k, T>> ops::$assign<R> for Expr<'k, T> {
            fn $assign_method(&mut self, other: R) {
                *self = self.binary(Op::$op, other);
            }
        }
        $(impl<'k> ops::$name<Expr<'k, $literal>> for $literal {
            type Output = Expr<'k, $literal>;
            fn $method(self, other: Self::Output) -> Self::Output {
                Expr::constant(self).binary(Op::$op, other)
            }
        })*
    };
}

macro_rules! arithmetic {
    ($name:ident::$method:ident, $assign:ident::$assign_method:ident) => {
        operator!(
            Number,
            $name,
            $name::$method,
            $assign::$assign_method,
            [u8, i32, u32, i64, u64]
        );

        impl<'k, T: Float> ops::$name<Expr<'k, T>> for f64 {
            type Output = Expr<'k, T>;
            fn $method(self, other: Self::Output) -> Self::Output {
                Expr::constant(T::from_f64(self)).binary(Op::$name, other)
            }
        }
    };
}

arithmetic!(Add::add, AddAssign::add_assign);
arithmetic!(Sub::sub, SubAssign::sub_assign);
arithmetic!(Mul::mul, MulAssign::mul_assign);
arithmetic!(Div::div, DivAssign::div_assign);
operator!(
    Integer,
    Rem,
    Rem::rem,
    RemAssign::rem_assign,
    [u8, i32, u32, i64, u64]
);
operator!(
    Integer,
    Shl,
    Shl::shl,
    ShlAssign::shl_assign,
    [u8, i32, u32, i64, u64]
);
operator!(
    Integer,
    Shr,
    Shr::shr,
    ShrAssign::shr_assign,
    [u8, i32, u32, i64, u64]
);
operator!(
    Logical,
    And,
    BitAnd::bitand,
    BitAndAssign::bitand_assign,
    [bool, u8, i32, u32, i64, u64]
);
operator!(
    Logical,
    Or,
    BitOr::bitor,
    BitOrAssign::bitor_assign,
    [bool, u8, i32, u32, i64, u64]
);
operator!(
    Logical,
    Xor,
    BitXor::bitxor,
    BitXorAssign::bitxor_assign,
    [bool, u8, i32, u32, i64, u64]
);

impl<T: Number> ops::Neg for Expr<'_, T> {
    type Output = Self;
    fn neg(self) -> Self {
        Self::apply(Op::Neg, [self.term])
    }
}

impl<T: Logical> ops::Not for Expr<'_, T> {
    type Output = Self;
    fn not(self) -> Self {
        Self::apply(Op::Not, [self.term])
    }
}

/// Adds from left to right, starting with the first term. No terms give zero.
impl<T: Number> iter::Sum for Expr<'_, T> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms
            .reduce(|sum, term| sum + term)
            .unwrap_or_else(|| Self::constant(T::default()))
    }
}
