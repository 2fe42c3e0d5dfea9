//! Refuses a collective operation that only some threads of its group may reach.
//!
//! Each value has a [`Level`]: the largest group whose threads are sure to agree on it. Locals
//! start at their best level and only ever fall, so going over the kernel again until nothing
//! changes finds what loops carry from one round into the next.

use super::statement::{At, Body, Form, Level, Primitive, Statement};
use super::{Kernel, Kind};
use crate::Error;
use crate::ir::{Id, Node};

pub(super) fn check(kernel: &Kernel) -> Result<(), Error> {
    let mut analysis = Analysis {
        kernel,
        locals: kernel.locals.iter().map(|local| local.uniform).collect(),
        nodes: Vec::new(),
        control: Vec::new(),
        changed: true,
    };
    while std::mem::take(&mut analysis.changed) {
        analysis.nodes.clear();
        // Levels only fall, so what is divergent in one pass is so in the last.
        analysis.body(&kernel.body)?;
    }
    Ok(())
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    locals: Vec<Level>,
    /// The levels of the first nodes. Later ones wait until their locals have been visited.
    nodes: Vec<Level>,
    /// The branches and loops around the current statement, and how uniform their conditions are.
    control: Vec<(Level, At)>,
    changed: bool,
}

impl Analysis<'_> {
    fn level(&mut self, ids: &[Id]) -> Level {
        let needed = ids.iter().map(|id| id.index() + 1).max().unwrap_or(0);
        for (node, _) in self.kernel.graph.iter().take(needed).skip(self.nodes.len()) {
            self.nodes.push(match *node {
                Node::Local(local) => self.locals[local],
                _ => self.least(node.operands()),
            });
        }
        self.least(ids)
    }

    fn least(&self, ids: &[Id]) -> Level {
        ids.iter()
            .map(|id| self.nodes[id.index()])
            .min()
            .unwrap_or(Level::Grid)
    }

    fn lower(&mut self, local: usize, level: Level) {
        self.changed |= level < self.locals[local];
        self.locals[local] = self.locals[local].min(level);
    }

    /// Lowers each of `locals` to its value, and to `bound`.
    fn assign(&mut self, locals: &[usize], values: &[Id], bound: Level) {
        for (&local, &value) in locals.iter().zip(values) {
            let level = self.level(&[value]);
            self.lower(local, level.min(bound));
        }
    }

    fn body(&mut self, body: &Body) -> Result<(), Error> {
        body.statements
            .iter()
            .try_for_each(|statement| self.statement(statement))
    }

    fn controlled(&mut self, body: &Body, condition: Level, at: At) -> Result<(), Error> {
        self.control.push((condition, at));
        self.body(body)?;
        self.control.pop();
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), Error> {
        let Statement {
            arguments,
            results,
            at,
            ..
        } = statement;
        let (carried, body, condition) = match &statement.form {
            &Form::Primitive(primitive) => return self.primitive(primitive, statement),
            Form::Branch { then, otherwise } => {
                let condition = self.level(arguments);
                for body in [then, otherwise] {
                    self.controlled(body, condition, at)?;
                    self.assign(results, &body.yields, condition);
                }
                return Ok(());
            }
            Form::For {
                counter,
                carried,
                body,
            } => {
                let bounds = &arguments[carried.len()..];
                let start_and_step = self.level(&[bounds[0], bounds[2]]);
                self.lower(*counter, start_and_step);
                self.assign(carried, arguments, Level::Grid);
                (carried, body, self.level(bounds))
            }
            Form::While {
                carried,
                test,
                body,
            } => {
                self.assign(carried, arguments, Level::Grid);
                // The test runs again only in the threads that passed it.
                let condition = self.level(&test.yields);
                self.controlled(test, condition, at)?;
                (carried, body, condition)
            }
        };
        self.controlled(body, condition, at)?;
        self.assign(carried, &body.yields, Level::Grid);
        // Threads that leave in different rounds leave with different values.
        for (&result, &local) in results.iter().zip(carried) {
            self.lower(result, self.locals[local].min(condition));
        }
        Ok(())
    }

    fn primitive(&mut self, primitive: Primitive, statement: &Statement) -> Result<(), Error> {
        let (arguments, at) = (&statement.arguments, statement.at);
        if let Some((group, operation)) = primitive.collective()
            && let Some(&(_, control)) = self.control.iter().find(|&&(level, _)| level < group)
            // A block's reduction is reported at its barrier, which has the user's line.
            && primitive != Primitive::WarpShuffleDown
        {
            return Err(Error::Divergent {
                operation,
                group: group.to_string(),
                at,
                control,
            });
        }
        let given = self.level(arguments);
        let level = match primitive {
            Primitive::Load {
                settled: Some(group),
                ..
            } => given.min(group),
            Primitive::Load { array, .. } if self.kernel.parameters[array].kind == Kind::Input => {
                given
            }
            Primitive::Uniform(group) => group,
            Primitive::Shuffle {
                size,
                method: "shfl",
            } if self.level(&arguments[1..]) >= Level::Tile(size) => given.max(Level::Tile(size)),
            Primitive::Vote { size, .. } => given.max(Level::Tile(size)),
            Primitive::Copy { group, .. } if given < group => {
                let problem = format!(
                    "the offsets and the count of a copy must be the same in every thread of the {group}"
                );
                return Err(Error::Statement { problem, at });
            }
            _ => Level::THREAD,
        };
        statement
            .results
            .iter()
            .for_each(|&local| self.lower(local, level));
        Ok(())
    }
}
