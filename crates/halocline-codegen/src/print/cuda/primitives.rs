//! The CUDA spelling of each statement that has no body, with its checks.

use super::helpers;
use super::kernel::{Printer, parameter_name};
use crate::Type;
use crate::kernel::statement::{Level, Primitive, Statement};

pub(super) fn group_name(group: Level) -> String {
    match group {
        Level::Grid => "grid".to_owned(),
        Level::Block => "block".to_owned(),
        Level::Tile(size) => format!("tile{size}"),
    }
}

impl Printer<'_> {
    pub(super) fn primitive(
        &mut self,
        primitive: Primitive,
        statement: &Statement,
        arguments: &[String],
    ) {
        let (kernel, site) = (self.kernel, statement.site);
        let result = statement
            .results
            .first()
            .map(|&local| (local, kernel.locals[local].ty));
        let element = |array| format!("{}[{}]", parameter_name(kernel, array), arguments[0]);
        let text = match primitive {
            Primitive::Load { array, .. } => {
                let test = if kernel.parameters()[array].ty() == Type::Bool {
                    " != 0"
                } else {
                    ""
                };
                self.guarded(site, array, &arguments[0], element(array) + test)
            }
            Primitive::Store { array } => {
                let guard = self
                    .inside(site, array, &arguments[0])
                    .map(|test| format!("if ({test}) "));
                format!(
                    "{}{} = {}",
                    guard.unwrap_or_default(),
                    element(array),
                    arguments[1]
                )
            }
            Primitive::Atomic { array, op } => {
                let function =
                    helpers::atomic(&mut self.prelude, op, kernel.parameters()[array].ty());
                let call = format!(
                    "{function}(&{}, {})",
                    element(array),
                    arguments[1..].join(", ")
                );
                self.guarded(site, array, &arguments[0], call)
            }
            Primitive::Uniform(_) => arguments[0].clone(),
            Primitive::Fence => "__threadfence()".to_owned(),
            Primitive::Sync(Level::Block) => "__syncthreads()".to_owned(),
            Primitive::Sync(group) => format!("{}.sync()", group_name(group)),
            Primitive::Shuffle { size, method } => {
                format!(
                    "tile{size}.{method}({}, {})",
                    self.register(result, &arguments[0]),
                    arguments[1]
                )
            }
            Primitive::WarpShuffleDown => {
                format!(
                    "__shfl_down_sync(0xffffffffu, {}, {})",
                    self.register(result, &arguments[0]),
                    arguments[1]
                )
            }
            Primitive::Vote { size, method } => {
                let test = if method == "ballot" { "" } else { " != 0" };
                format!("tile{size}.{method}({}){test}", arguments[0])
            }
            Primitive::Copy {
                group,
                to,
                from,
                alignment,
            } => self.copy(site, group, [to, from], alignment, arguments),
            Primitive::Wait {
                group,
                pending: None,
            } => format!("cg::wait({})", group_name(group)),
            Primitive::Wait {
                group,
                pending: Some(n),
            } => format!("cg::wait_prior<{n}>({})", group_name(group)),
        };
        match result {
            Some((local, _)) => self.define(local, &text),
            None => self.out.line(text + ";"),
        }
    }

    /// `value` in a type that shuffles have an overload for.
    fn register(&mut self, result: Option<(usize, Type)>, value: &str) -> String {
        let ty = result
            .map(|(_, ty)| ty)
            .filter(|ty| ty.size() > 1)
            .unwrap_or(Type::U32);
        format!("({}){value}", self.prelude.ty(ty))
    }

    /// The test of an index, unless the kernel is unchecked.
    fn inside(&mut self, site: usize, array: usize, index: &str) -> Option<String> {
        let inside = self.checked.then(|| helpers::inside(&mut self.prelude))?;
        let name = parameter_name(self.kernel, array);
        Some(format!(
            "{inside}(faults, {site}, {array}, {index}, {name}_len)"
        ))
    }

    fn guarded(&mut self, site: usize, array: usize, index: &str, value: String) -> String {
        match self.inside(site, array, index) {
            Some(test) => format!("{test} ? {value} : 0"),
            None => value,
        }
    }

    /// A copy that fails its check becomes an empty one, so `wait_prior` still counts it.
    fn copy(
        &mut self,
        site: usize,
        group: Level,
        arrays: [usize; 2],
        alignment: Option<u32>,
        arguments: &[String],
    ) -> String {
        let size = self.kernel.parameters()[arrays[0]].ty().size();
        let names = arrays.map(|array| parameter_name(self.kernel, array));
        let mut numbers = arguments.to_vec();
        if self.checked {
            let (copyable, alignment) =
                (helpers::copyable(&mut self.prelude), alignment.unwrap_or(1));
            let [to, from] = [0, 1].map(|end| {
                let (array, name, first, count) = (arrays[end], &names[end], &arguments[end], &arguments[2]);
                format!("{copyable}(faults, {site}, {array}, {name}, {first}, {count}, {name}_len, {size}, {alignment})")
            });
            self.out
                .line(format!("const bool fits{site} = {to} && {from};"));
            numbers = numbers
                .iter()
                .map(|n| format!("(fits{site} ? {n} : 0)"))
                .collect();
        }
        let mut bytes = format!("(u64){} * {size}", numbers[2]);
        // Less than an element's own alignment tells CUDA nothing.
        if let Some(alignment) = alignment {
            bytes = format!(
                "cuda::aligned_size_t<{}>({bytes})",
                alignment.max(size as u32)
            );
        }
        let ([to, from], group) = (names, group_name(group));
        format!(
            "cg::memcpy_async({group}, {to} + {}, {from} + {}, {bytes})",
            numbers[0], numbers[1]
        )
    }
}
