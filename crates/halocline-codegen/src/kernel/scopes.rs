//! Refuses a value that is used outside the body that computed it.

use super::Kernel;
use super::statement::{At, Body, Scope};
use crate::Error;
use crate::ir::{Id, Node};

/// The scopes that a node needs to be open. If all lie on one chain, both are the innermost.
/// Otherwise they are two that are never open together.
type Needs = [usize; 2];

pub(super) fn check(kernel: &Kernel, scopes: &[Scope]) -> Result<(), Error> {
    let mut checker = Checker {
        scopes,
        needs: Vec::with_capacity(kernel.graph.len()),
    };
    for (node, _) in kernel.graph.iter() {
        let own = match *node {
            Node::Local(local) => kernel.locals[local].scope,
            _ => 0,
        };
        let operands = node.operands().iter().map(|id| checker.needs[id.index()]);
        let needs = operands.fold([own; 2], |a, b| checker.join(a, b));
        checker.needs.push(needs);
    }
    checker.body(&kernel.body, scopes[0].at)
}

struct Checker<'a> {
    scopes: &'a [Scope],
    needs: Vec<Needs>,
}

impl Checker<'_> {
    fn encloses(&self, outer: usize, inner: usize) -> bool {
        std::iter::successors(Some(inner), |&scope| self.scopes[scope].parent)
            .any(|scope| scope == outer)
    }

    fn join(&self, a: Needs, b: Needs) -> Needs {
        match (a, b) {
            ([x, y], _) | (_, [x, y]) if x != y => [x, y],
            _ if self.encloses(a[0], b[0]) => b,
            _ if self.encloses(b[0], a[0]) => a,
            _ => [a[0], b[0]],
        }
    }

    fn values(&self, values: &[Id], scope: usize, at: At) -> Result<(), Error> {
        let mut needs = values.iter().flat_map(|id| self.needs[id.index()]);
        match needs.find(|&needed| !self.encloses(needed, scope)) {
            Some(closed) => Err(Error::OutOfScope {
                at,
                scope: self.scopes[closed].at,
            }),
            None => Ok(()),
        }
    }

    fn body(&self, body: &Body, at: At) -> Result<(), Error> {
        for statement in &body.statements {
            self.values(&statement.arguments, body.scope, statement.at)?;
            for inner in statement.bodies() {
                self.body(inner, statement.at)?;
            }
        }
        self.values(&body.yields, body.scope, at)
    }
}
