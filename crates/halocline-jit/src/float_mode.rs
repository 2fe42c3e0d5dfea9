//! The floating-point mode of the current thread.

use std::ffi::c_int;
use std::marker::PhantomData;

/// Treats subnormal inputs and results as zero on the current thread, until it is dropped.
///
/// Subnormals are slow on many CPUs, and a decaying wave fills a grid with them. The mode
/// extends to the threads of any [`Pool::run`](crate::Pool::run) that this thread calls.
/// On CPUs other than x86-64 and AArch64 the guard does nothing.
#[derive(Debug)]
#[must_use = "the mode is restored when the guard is dropped"]
pub struct FlushSubnormals {
    before: Control,
    this_thread_only: PhantomData<*const ()>,
}

impl FlushSubnormals {
    /// Whether the guard has any effect on this kind of CPU.
    pub const SUPPORTED: bool = arch::FLUSH != 0;

    /// Sets flush-to-zero and denormals-are-zero.
    ///
    /// # Safety
    ///
    /// Rust is compiled for the default mode. While the guard lives, this thread must leave
    /// floating-point arithmetic to compiled kernels. Guards must be dropped in reverse order.
    pub unsafe fn new() -> Self {
        let before = Control::current();
        // SAFETY: passed on to the caller.
        unsafe { Control(before.0 | arch::FLUSH).set() };
        Self {
            before,
            this_thread_only: PhantomData,
        }
    }
}

impl Drop for FlushSubnormals {
    fn drop(&mut self) {
        // SAFETY: this is the mode that the thread had before.
        unsafe { self.before.set() }
    }
}

/// The rounding, flushing and trapping bits of the vector unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Control(u64);

impl Control {
    pub(crate) fn current() -> Self {
        Self(arch::get())
    }

    /// # Safety
    ///
    /// As for [`FlushSubnormals::new`], unless this is the default mode.
    pub(crate) unsafe fn set(self) {
        // Writing the register stalls the pipeline, and reading it does not.
        if self != Self::current() {
            // SAFETY: the bits were read from the register, so no reserved one is set.
            unsafe { arch::set(self.0) }
        }
    }
}

/// Runs `f`, then puts back the whole floating-point environment, x87 precision included.
pub(crate) fn preserving<T>(f: impl FnOnce() -> T) -> T {
    /// Room for `fenv_t`, which is at most 32 bytes in glibc, musl and macOS.
    #[repr(C, align(16))]
    struct Environment([u8; 256]);

    unsafe extern "C" {
        fn fegetenv(environment: *mut Environment) -> c_int;
        fn fesetenv(environment: *const Environment) -> c_int;
    }

    let mut saved = Environment([0; 256]);
    // SAFETY: `saved` is larger and more aligned than `fenv_t`.
    let status = unsafe { fegetenv(&mut saved) };
    let result = f();
    if status == 0 {
        // SAFETY: `fegetenv` filled `saved` on this thread.
        unsafe { fesetenv(&saved) };
    }
    result
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;

    /// The FTZ and DAZ bits of MXCSR.
    pub const FLUSH: u64 = 1 << 15 | 1 << 6;
    /// The sticky exception flags, which are status and not mode.
    const FLAGS: u32 = 0x3f;

    pub fn get() -> u64 {
        let mut bits = 0u32;
        // SAFETY: stores four bytes to `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut bits, options(nostack, preserves_flags)) };
        u64::from(bits & !FLAGS)
    }

    pub unsafe fn set(bits: u64) {
        let bits = bits as u32;
        // SAFETY: loads four bytes from `bits`; the caller answers for the mode.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    /// The FZ bit of FPCR, which covers inputs and results.
    pub const FLUSH: u64 = 1 << 24;

    pub fn get() -> u64 {
        let bits;
        // SAFETY: reads a register that user code may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    pub unsafe fn set(bits: u64) {
        // SAFETY: writes a register that user code may write; the caller answers for the mode.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub const FLUSH: u64 = 0;

    pub fn get() -> u64 {
        0
    }

    pub unsafe fn set(_: u64) {}
}
