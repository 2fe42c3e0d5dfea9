//! What the body of [`Stencil::build`] is handed.

use std::cell::RefCell;
use std::marker::PhantomData;

use super::{ArrayInfo, ScalarInfo, Stencil, all_axes, place};
use crate::expr::{Brand, Context};
use crate::ir::{Id, Node};
use crate::{Element, Error, Expr};

/// Declares a stencil's arguments by name, as they are used. Mistakes are returned by
/// [`Stencil::build`].
#[derive(Clone, Copy, Debug)]
pub struct Builder<'k> {
    context: &'k Context,
    declared: &'k RefCell<Declared>,
    brand: Brand<'k>,
}

#[derive(Debug, Default)]
struct Declared {
    arrays: Vec<ArrayInfo>,
    scalars: Vec<ScalarInfo>,
    stores: Vec<(String, Id)>,
}

pub(super) fn build(
    name: &str,
    axes: usize,
    body: impl for<'k> FnOnce(Builder<'k>),
) -> Result<Stencil, Error> {
    if !(1..=3).contains(&axes) {
        return Err(Error::Dimensions(axes));
    }
    let (context, declared) = (Context::new(axes), RefCell::default());
    body(Builder {
        context: &context,
        declared: &declared,
        brand: PhantomData,
    });
    let Declared {
        arrays,
        scalars,
        stores,
    } = declared.into_inner();
    Stencil::assemble(name, axes, &context.finish()?, &arrays, &scalars, stores)
}

impl<'k> Builder<'k> {
    /// How many axes the grid has.
    pub fn ndim(self) -> usize {
        self.context.axes()
    }

    /// The array `name` at the cell being computed. [`Expr::shift`] reaches its neighbours.
    pub fn load<T: Element>(self, name: &str) -> Expr<'k, T> {
        self.load_on(name, all_axes(self.ndim()))
    }

    /// Like [`load`](Self::load), for an array that varies only along `axes`.
    pub fn load_along<T: Element>(self, name: &str, axes: &[usize]) -> Expr<'k, T> {
        let padded: Vec<_> = axes
            .iter()
            .map(|&axis| self.context.padded_axis(axis))
            .collect();
        self.load_on(name, [0, 1, 2].map(|axis| padded.contains(&Some(axis))))
    }

    /// The scalar `name`, whose value is given at each call.
    pub fn scalar<T: Element>(self, name: &str) -> Expr<'k, T> {
        let scalars = &mut self.declared.borrow_mut().scalars;
        let scalar = scalars
            .iter()
            .position(|scalar| scalar.name == name)
            .unwrap_or_else(|| {
                scalars.push(ScalarInfo {
                    name: name.to_owned(),
                    ty: T::TYPE,
                });
                scalars.len() - 1
            });
        let first = scalars[scalar].ty;
        if first != T::TYPE {
            let name = name.to_owned();
            self.context.fail(Error::TypeConflict {
                name,
                first,
                second: T::TYPE,
            });
        }
        Expr::leaf(self.context, Node::Scalar(scalar))
    }

    /// The global index of the cell being computed, along `axis`.
    pub fn index(self, axis: usize) -> Expr<'k, i32> {
        let axis = self.context.padded_axis(axis).unwrap_or_default();
        Expr::leaf(self.context, Node::Index { axis, offset: 0 })
    }

    /// Writes `value` to the array `name`, at the cell being computed.
    pub fn store<T: Element>(self, name: &str, value: Expr<'k, T>) {
        self.declared
            .borrow_mut()
            .stores
            .push((name.to_owned(), value.id(self.context)));
    }

    fn load_on<T: Element>(self, name: &str, axes: [bool; 3]) -> Expr<'k, T> {
        let array = place(&mut self.declared.borrow_mut().arrays, name, T::TYPE, axes);
        let array = array
            .map_err(|error| self.context.fail(error))
            .unwrap_or_default();
        Expr::leaf(
            self.context,
            Node::Load {
                array,
                axes,
                offset: [0; 3],
            },
        )
    }
}
