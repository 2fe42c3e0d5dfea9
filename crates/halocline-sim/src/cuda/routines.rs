//! The kernels that do not depend on the program. Each is compiled when it is first wanted.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use halocline_codegen::kernel::Kernel;
use halocline_codegen::{Expr, Type};
use halocline_jit::cuda::{CudaJit, CudaKernel, Launch};
use halocline_tensor::cuda::Cuda;

use super::{moves, points, sums};
use crate::Result;

/// The threads of a block, as a launch has them by default.
const THREADS: u64 = 256;

/// Those that work on bits alone are told apart by the size of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Routine {
    Move(usize),
    Sum(usize),
    Extreme(usize),
    Record(Type),
    Inject(Type),
}

#[derive(Debug)]
pub(super) struct Routines {
    /// It never flushes subnormals, since the CPU does so only in stencils.
    pub(super) jit: CudaJit,
    compiled: RefCell<HashMap<Routine, CudaKernel>>,
    launches: Cell<u64>,
}

impl Routines {
    pub(super) fn new(jit: CudaJit) -> Self {
        Self {
            jit,
            compiled: RefCell::default(),
            launches: Cell::new(0),
        }
    }

    pub(super) fn card(&self) -> &Cuda {
        self.jit.device()
    }

    pub(super) fn get(&self, routine: Routine) -> Result<CudaKernel> {
        if let Some(kernel) = self.compiled.borrow().get(&routine) {
            return Ok(kernel.clone());
        }
        let kernel = self.jit.compile_unchecked(&routine.kernel())?;
        self.compiled.borrow_mut().insert(routine, kernel.clone());
        Ok(kernel)
    }

    /// Queues `launch` with enough blocks for `threads`, or as many as the card holds.
    ///
    /// # Safety
    /// The kernel must stay within its arrays.
    pub(super) unsafe fn queue(&self, launch: Launch<'_>, threads: u64) -> Result<()> {
        self.count_launch();
        let launch = launch.at_most_blocks(threads.div_ceil(THREADS));
        // SAFETY: passed on to the caller.
        Ok(unsafe { launch.queue_unchecked() }?)
    }

    pub(super) fn count_launch(&self) {
        self.launches.set(self.launches.get() + 1);
    }

    pub(super) fn launches(&self) -> u64 {
        self.launches.get()
    }
}

impl Routine {
    fn kernel(self) -> Kernel {
        match self {
            Self::Move(1) => Kernel::build("move_1", moves::kernel::<u8>),
            Self::Move(4) => Kernel::build("move_4", moves::kernel::<u32>),
            Self::Move(_) => Kernel::build("move_8", moves::kernel::<u64>),
            Self::Sum(4) => Kernel::build("sum_f32", sums::sum_kernel::<u32>),
            Self::Sum(_) => Kernel::build("sum_f64", sums::sum_kernel::<u64>),
            Self::Extreme(4) => Kernel::build("extreme_f32", sums::extreme_kernel::<u32>),
            Self::Extreme(_) => Kernel::build("extreme_f64", sums::extreme_kernel::<u64>),
            Self::Record(Type::F32) => Kernel::build("record_f32", points::record_kernel::<f32>),
            Self::Record(_) => Kernel::build("record_f64", points::record_kernel::<f64>),
            Self::Inject(Type::F32) => Kernel::build("inject_f32", points::inject_kernel::<f32>),
            Self::Inject(_) => Kernel::build("inject_f64", points::inject_kernel::<f64>),
        }
        .expect("our own kernels are valid")
    }
}

/// The unsigned type of the same size.
pub(super) fn word(ty: Type) -> Type {
    match ty.size() {
        1 => Type::U8,
        4 => Type::U32,
        _ => Type::U64,
    }
}

/// The indices of cell `number` of a box with `rows` rows a plane and `width` cells a row.
pub(super) fn unflatten<'k>(
    number: Expr<'k, i64>,
    rows: Expr<'k, i64>,
    width: Expr<'k, i64>,
) -> [Expr<'k, i64>; 3] {
    let row = number / width;
    let plane = row / rows;
    [plane, row - plane * rows, number - row * width]
}
