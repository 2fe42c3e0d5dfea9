//! Branches and loops on the device.

use std::panic::Location;

use super::statement::{Body, Form};
use super::values::{flatten, known};
use super::{AnyExpr, Builder, Index, Values};
use crate::ir::Id;
use crate::{Element, Expr, IntoExpr};

/// The values of a loop's counter. See [`Builder::range`] and [`Group::strided`](super::Group::strided).
///
/// A loop's body is built once and is `Fn`, so it cannot assign to a host variable by mistake.
/// Values pass from one round to the next through [`fold`](Self::fold).
///
/// ```compile_fail,E0594
/// halocline_codegen::Kernel::build("sum", |k| {
///     let x = k.input::<f64>("x");
///     let mut sum = x.at(0);
///     k.range(1, x.len()).for_each(|i| sum = sum + x.at(i));
/// });
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Range<'k> {
    pub(super) builder: Builder<'k>,
    pub(super) start: Expr<'k, i64>,
    pub(super) end: Expr<'k, i64>,
    pub(super) step: Expr<'k, i64>,
}

impl<'k> Builder<'k> {
    /// The counters from `start` up to, but not including, `end`.
    pub fn range(self, start: impl Index<'k>, end: impl Index<'k>) -> Range<'k> {
        Range {
            builder: self,
            start: start.into_index(),
            end: end.into_index(),
            step: Expr::constant(1),
        }
    }

    /// Runs `then` in the threads for which `condition` holds.
    #[track_caller]
    pub fn when(self, condition: impl IntoExpr<'k, bool>, then: impl Fn()) {
        if !self.has_failed() {
            self.branch(condition, then, || ());
        }
    }

    /// Runs `then` or `otherwise`, and returns what that one returned.
    #[track_caller]
    pub fn branch<V: Values<'k>>(
        self,
        condition: impl IntoExpr<'k, bool>,
        then: impl Fn() -> V,
        otherwise: impl Fn() -> V,
    ) -> V {
        let condition = self.id(condition.into_expr());
        self.open(Location::caller());
        let shape = then();
        let then = self.close(self.ids(&shape));
        if self.has_failed() {
            return shape;
        }
        self.open(Location::caller());
        let otherwise = self.close_like(&shape, &otherwise());
        let (results, values) = self.locals_like(&shape);
        self.push(Form::Branch { then, otherwise }, vec![condition], results);
        values
    }

    /// Replaces the values by what `body` makes of them for as long as `test` holds, starting from
    /// `first`. Returns those for which the test failed.
    #[track_caller]
    pub fn repeat_while<V: Values<'k>>(
        self,
        first: V,
        test: impl Fn(V) -> Expr<'k, bool>,
        body: impl Fn(V) -> V,
    ) -> V {
        if self.has_failed() {
            return first;
        }
        let arguments = self.ids(&first);
        self.open(Location::caller());
        let (carried, values) = self.locals_like(&first);
        let again = first.refill(&mut flatten(&values).into_iter());
        let condition = self.id(test(values));
        // The body lies within the test, whose scope holds the carried values.
        self.open(Location::caller());
        let body = self.close_like(&first, &body(again));
        let test = self.close(vec![condition]);
        let (results, values) = self.locals_like(&first);
        self.push(
            Form::While {
                carried,
                test,
                body,
            },
            arguments,
            results,
        );
        values
    }

    fn ids(self, values: &impl Values<'k>) -> Vec<Id> {
        flatten(values)
            .into_iter()
            .map(|value| value.id(self.context))
            .collect()
    }

    /// New locals with the types of `shape`, and their values.
    fn locals_like<V: Values<'k>>(self, shape: &V) -> (Vec<usize>, V) {
        let (locals, values): (_, Vec<_>) = flatten(shape)
            .into_iter()
            .map(|value| self.local(value.ty()))
            .unzip();
        (locals, shape.refill(&mut values.into_iter()))
    }

    /// Ends a body that yields `values`. Only a `Vec` can give them another shape than `shape`.
    #[track_caller]
    fn close_like<V: Values<'k>>(self, shape: &V, values: &V) -> Body {
        let types = |values: &V| -> Vec<String> {
            flatten(values)
                .into_iter()
                .map(AnyExpr::ty)
                .map(|ty| ty.to_string())
                .collect()
        };
        let (wanted, given) = (types(shape).join(", "), types(values).join(", "));
        if wanted != given {
            self.refuse(format!(
                "one path gives the values ({wanted}) and another ({given})"
            ));
        }
        self.close(self.ids(values))
    }
}

impl<'k> Range<'k> {
    /// Takes every `step`th counter. If `step` turns out not to be positive, there are none.
    #[track_caller]
    pub fn step_by(mut self, step: impl Index<'k>) -> Self {
        let step = step.into_index();
        match known(step) {
            Some(1..) => {}
            Some(step) => self
                .builder
                .refuse(format!("a loop's step must be positive, not {step}")),
            None => self.end = step.gt(0).select(self.end, self.start),
        }
        self.step = if known(self.step) == Some(1) {
            step
        } else {
            self.step * step
        };
        self
    }

    /// Runs `body` for each counter.
    #[track_caller]
    pub fn for_each(self, body: impl Fn(Expr<'k, i64>)) {
        self.fold_many((), |(), counter| body(counter));
    }

    /// Carries one value through the loop, starting from `first`, and returns the last.
    #[track_caller]
    pub fn fold<T: Element>(
        self,
        first: impl IntoExpr<'k, T>,
        body: impl Fn(Expr<'k, T>, Expr<'k, i64>) -> Expr<'k, T>,
    ) -> Expr<'k, T> {
        self.fold_many(first.into_expr(), body)
    }

    /// Like [`fold`](Self::fold), for several values.
    #[track_caller]
    pub fn fold_many<V: Values<'k>>(self, first: V, body: impl Fn(V, Expr<'k, i64>) -> V) -> V {
        let k = self.builder;
        if k.has_failed() {
            return first;
        }
        let mut arguments = k.ids(&first);
        arguments.extend([self.start, self.end, self.step].map(|bound| k.id(bound)));
        k.open(Location::caller());
        let (counter, count) = k.local(i64::TYPE);
        let (carried, values) = k.locals_like(&first);
        let body = k.close_like(&first, &body(values, count.typed()));
        let (results, values) = k.locals_like(&first);
        k.push(
            Form::For {
                counter,
                carried,
                body,
            },
            arguments,
            results,
        );
        values
    }
}
