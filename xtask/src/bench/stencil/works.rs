//! The rows of the stencil table.

/// One row.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// Its name for `--work`.
    pub name: &'static str,
    pub kernel: Kernel,
    pub against: Against,
    /// Cells along each axis.
    pub size: usize,
    pub steps: usize,
    pub periodic: bool,
    /// The ratio that we hold ourselves to.
    pub floor: f64,
}

/// What is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Heat3d,
    Wave3d,
    Jacobi2d,
    Lbm,
    Acoustic,
    ExactSum,
}

/// What our rate is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Against {
    /// The fastest peer's rate.
    Peers,
    /// Our rate with threads, while we run with as many MPI ranks.
    Threads,
    /// Our rate on [`HEAT`].
    Heat,
    /// The rate of a plain sum, which the same program measures.
    PlainSum,
}

pub const HEAT: Work = Work {
    name: "heat3d",
    kernel: Kernel::Heat3d,
    against: Against::Peers,
    size: 384,
    steps: 20,
    periodic: false,
    floor: 1.8,
};

const HEAT_VARIANT: Work = Work {
    against: Against::Heat,
    floor: 0.8,
    ..HEAT
};

#[rustfmt::skip]
pub const WORKS: [Work; 12] = [
    HEAT,
    Work { name: "wave3d", kernel: Kernel::Wave3d, floor: 1.3, ..HEAT },
    Work { name: "jacobi2d", kernel: Kernel::Jacobi2d, size: 8192, floor: 2.0, ..HEAT },
    Work { name: "in-cache", size: 64, steps: 2000, floor: 0.95, ..HEAT },
    Work { name: "lbm", kernel: Kernel::Lbm, size: 128, floor: 0.9, ..HEAT },
    Work { name: "acoustic", kernel: Kernel::Acoustic, size: 256, steps: 60, floor: 1.2, ..HEAT },
    Work { name: "ranks", against: Against::Threads, floor: 0.85, ..HEAT },
    Work { name: "heat256", size: 256, ..HEAT_VARIANT },
    Work { name: "heat383", size: 383, ..HEAT_VARIANT },
    Work { name: "heat512", size: 512, ..HEAT_VARIANT },
    Work { name: "periodic", periodic: true, ..HEAT_VARIANT },
    Work { name: "sum", kernel: Kernel::ExactSum, against: Against::PlainSum, floor: 0.5, ..HEAT },
];

impl Work {
    /// The same work with each axis `factor` times shorter.
    pub fn shrunk(self, factor: usize) -> Self {
        Self {
            size: (self.size / factor).max(8),
            ..self
        }
    }

    /// Its description in the table.
    pub fn title(&self) -> String {
        let power = if self.kernel == Kernel::Jacobi2d {
            '²'
        } else {
            '³'
        };
        let grid = format!("{} {}{power}", self.kernel.name(), self.size);
        match self.against {
            Against::PlainSum => grid,
            Against::Threads => format!("{grid} on MPI ranks"),
            _ if self.periodic => format!("{grid}, periodic"),
            _ => format!("{grid}, {} steps", self.steps),
        }
    }

    /// The bytes that must cross the memory bus for a cell update, if each step is one sweep.
    /// There is no such figure for a grid that fits in the cache.
    pub fn bytes_per_update(&self) -> Option<f64> {
        let bytes = match self.kernel {
            Kernel::Heat3d if self.size <= 128 => return None,
            Kernel::Heat3d | Kernel::Jacobi2d => 2 * 8,
            // Reads two time levels and a coefficient, and writes one level.
            Kernel::Wave3d => 4 * 4,
            // As the wave, with the damping too.
            Kernel::Acoustic => 5 * 4,
            Kernel::Lbm => 2 * 19 * 8,
            Kernel::ExactSum => 8,
        };
        Some(f64::from(bytes))
    }
}

impl Kernel {
    /// Its name, on command lines too.
    pub fn name(self) -> &'static str {
        match self {
            Self::Heat3d => "heat3d",
            Self::Wave3d => "wave3d",
            Self::Jacobi2d => "jacobi2d",
            Self::Lbm => "lbm",
            Self::Acoustic => "acoustic",
            Self::ExactSum => "exact sum",
        }
    }

    /// The key of its checksum, and the relative difference that rounding can explain. The peers
    /// reassociate, and the two wave kernels are in single precision.
    pub fn checksum(self) -> (&'static str, f64) {
        match self {
            Self::Wave3d => ("checksum", 1e-4),
            Self::Acoustic => ("norm", 1e-3),
            _ => ("checksum", 1e-8),
        }
    }
}
