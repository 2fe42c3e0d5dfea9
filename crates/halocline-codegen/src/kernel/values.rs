//! What can index an array, and what a branch or loop can hand on.

use std::fmt;
use std::marker::PhantomData;

use crate::expr::{Brand, Context, Term};
use crate::ir::{Id, Node};
use crate::{Element, Expr, Integer, Type, Value};

/// An [`Expr`] whose type is known only at run time.
#[derive(Clone, Copy)]
pub struct AnyExpr<'k> {
    term: Term<'k>,
    ty: Type,
    brand: Brand<'k>,
}

impl<'k> AnyExpr<'k> {
    /// Its type.
    pub fn ty(self) -> Type {
        self.ty
    }

    pub(super) fn node(context: &'k Context, node: Node, ty: Type) -> Self {
        Self {
            term: Term::Node(context, context.add(node, ty)),
            ty,
            brand: PhantomData,
        }
    }

    pub(super) fn id(self, context: &Context) -> Id {
        self.term.id(context)
    }

    pub(super) fn typed<T: Element>(self) -> Expr<'k, T> {
        assert_eq!(self.ty, T::TYPE, "a value keeps its type");
        Expr::from_term(self.term)
    }
}

impl<'k, T: Element> From<Expr<'k, T>> for AnyExpr<'k> {
    fn from(value: Expr<'k, T>) -> Self {
        Self {
            term: value.term(),
            ty: T::TYPE,
            brand: PhantomData,
        }
    }
}

impl From<Value> for AnyExpr<'_> {
    fn from(value: Value) -> Self {
        Self {
            term: Term::Const(value),
            ty: value.ty(),
            brand: PhantomData,
        }
    }
}

impl fmt::Debug for AnyExpr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyExpr({})", self.ty)
    }
}

/// The value of an index that is known while the kernel is built.
pub(super) fn known(index: Expr<'_, i64>) -> Option<i64> {
    match index.term() {
        Term::Const(value) => value.get(),
        Term::Node(..) => None,
    }
}

/// An index, length or loop bound: an expression or a literal of any integer type.
pub trait Index<'k> {
    /// Converts to `i64`, as `as` does.
    fn into_index(self) -> Expr<'k, i64>;
}

impl<'k, T: Integer> Index<'k> for Expr<'k, T> {
    fn into_index(self) -> Expr<'k, i64> {
        self.cast()
    }
}

macro_rules! literal_indices {
    ($($ty:ty),*) => {$(
        impl<'k> Index<'k> for $ty {
            fn into_index(self) -> Expr<'k, i64> {
                Expr::constant(self as i64)
            }
        }
    )*};
}

literal_indices!(i32, u32, i64, u64, usize);

pub(super) mod sealed {
    use super::AnyExpr;

    pub trait Flatten<'k> {
        fn flatten(&self, into: &mut Vec<AnyExpr<'k>>);
        /// A value of the same shape as `self`, with the next expressions of `from`.
        fn refill(&self, from: &mut dyn Iterator<Item = AnyExpr<'k>>) -> Self;
    }
}

use sealed::Flatten;

/// What a branch returns or a loop carries: an [`Expr`], or a tuple, array or `Vec` of such values.
pub trait Values<'k>: Flatten<'k> {}

impl<'k, V: Flatten<'k>> Values<'k> for V {}

pub(super) fn flatten<'k>(values: &impl Values<'k>) -> Vec<AnyExpr<'k>> {
    let mut flat = Vec::new();
    values.flatten(&mut flat);
    flat
}

impl<'k, T: Element> Flatten<'k> for Expr<'k, T> {
    fn flatten(&self, into: &mut Vec<AnyExpr<'k>>) {
        into.push((*self).into());
    }

    fn refill(&self, from: &mut dyn Iterator<Item = AnyExpr<'k>>) -> Self {
        from.next()
            .expect("there is one for each flattened value")
            .typed()
    }
}

impl<'k, V: Flatten<'k>> Flatten<'k> for Vec<V> {
    fn flatten(&self, into: &mut Vec<AnyExpr<'k>>) {
        self.iter().for_each(|value| value.flatten(into));
    }

    fn refill(&self, from: &mut dyn Iterator<Item = AnyExpr<'k>>) -> Self {
        self.iter().map(|value| value.refill(from)).collect()
    }
}

impl<'k, V: Flatten<'k>, const N: usize> Flatten<'k> for [V; N] {
    fn flatten(&self, into: &mut Vec<AnyExpr<'k>>) {
        self.iter().for_each(|value| value.flatten(into));
    }

    fn refill(&self, from: &mut dyn Iterator<Item = AnyExpr<'k>>) -> Self {
        self.each_ref().map(|value| value.refill(from))
    }
}

impl<'k> Flatten<'k> for () {
    fn flatten(&self, _: &mut Vec<AnyExpr<'k>>) {}

    fn refill(&self, _: &mut dyn Iterator<Item = AnyExpr<'k>>) -> Self {}
}

macro_rules! tuple {
    ($($name:ident $place:tt),*) => {
        impl<'k, $($name: Flatten<'k>),*> Flatten<'k> for ($($name,)*) {
            fn flatten(&self, into: &mut Vec<AnyExpr<'k>>) {
                $(self.$place.flatten(into);)*
            }

            fn refill(&self, from: &mut dyn Iterator<Item = AnyExpr<'k>>) -> Self {
                ($(self.$place.refill(from),)*)
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
