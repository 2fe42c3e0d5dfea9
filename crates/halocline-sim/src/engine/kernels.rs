//! A back end's compiled kernels, by stage.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use halocline_codegen::Stencil;
use halocline_jit::Pool;

use super::Store;
use crate::Result;
use crate::cells::Index;
use crate::plan::{Argument, KernelPlan, StagePlan, StepPlan};

/// Step, stage, whether it reduces and whether it streams in place.
type Key = (usize, usize, bool, bool);

#[derive(Debug)]
pub(crate) struct Kernels<K>(HashMap<Key, Vec<K>>);

impl<K: Send> Kernels<K> {
    pub(crate) fn new() -> Self {
        Self(HashMap::new())
    }

    /// Compiles every form of every stage, side by side, for the strides of the buffers in `store`
    /// and of the scratch for `terms`.
    pub(crate) fn compile(
        &mut self,
        plan: &StepPlan,
        store: &Store,
        terms: Index,
        pool: &Pool,
        compile: impl Fn(&Stencil, &[Index]) -> halocline_jit::Result<K> + Sync,
    ) -> Result<()> {
        let strides = |kernel: &KernelPlan| -> Vec<Index> {
            let of = |argument: &Argument| match *argument {
                Argument::Buffer(slot) => store[slot].geometry.strides,
                Argument::Terms(_) => terms,
            };
            kernel.arrays.iter().map(of).collect()
        };
        let kernels = plan.all_stages().flat_map(|stage| &stage.kernels);
        let jobs: Vec<_> = kernels
            .map(|kernel| (&kernel.stencil, strides(kernel), Mutex::new(None)))
            .collect();
        let next = AtomicUsize::new(0);
        pool.run(&|_| {
            while let Some((stencil, strides, done)) =
                jobs.get(next.fetch_add(1, Ordering::Relaxed))
            {
                let kernel = compile(stencil, strides);
                *done.lock().expect("no thread panics with the lock") = Some(kernel);
            }
        });
        let mut compiled = (jobs.into_iter())
            .filter_map(|(.., done)| done.into_inner().expect("no thread panics with the lock"));
        for stage in plan.all_stages() {
            let kernels = compiled.by_ref().take(stage.kernels.len());
            self.0
                .insert(key(stage), kernels.collect::<Result<_, _>>()?);
        }
        Ok(())
    }

    /// In the order of the stage's own.
    pub(crate) fn of(&self, stage: &StagePlan) -> &[K] {
        &self.0[&key(stage)]
    }
}

fn key(stage: &StagePlan) -> Key {
    let streams = !stage.streams.is_empty();
    (stage.step, stage.number, stage.reduces, streams)
}
