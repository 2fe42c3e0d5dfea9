//! Nested loops over a box of two strided arrays: the inside of packing, unpacking and wrapping.

use std::ops::AddAssign;
use std::ptr;

use bytemuck::Pod;
use smallvec::SmallVec;

/// One loop: its trip count, and the bytes by which it moves on each side.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub count: usize,
    pub to: isize,
    pub from: isize,
}

const ONCE: Step = Step {
    count: 1,
    to: 0,
    from: 0,
};

/// The stride in bytes from which a loop prefetches, and by how many steps.
const FAR: usize = 512;
const AHEAD: usize = 32;

/// The first element of a box to write, and of the box to read.
#[derive(Clone, Copy)]
pub(super) struct Corners {
    pub to: *mut u8,
    pub from: *const u8,
}

impl Corners {
    #[inline(always)]
    fn moved(self, step: Step, times: usize) -> Self {
        let times = times as isize;
        Self {
            to: self.to.wrapping_offset(step.to.wrapping_mul(times)),
            from: self.from.wrapping_offset(step.from.wrapping_mul(times)),
        }
    }
}

/// The loops over a box, outermost first.
pub(super) struct Nest(SmallVec<[Step; 8]>);

/// Adds one box into another: [`Nest::add`] for some type.
pub(super) type Add = unsafe fn(&Nest, Corners);

impl Nest {
    /// Orders `steps` so that the one with the least `stride` is innermost, and fuses those that
    /// continue each other on both sides.
    pub(super) fn new(steps: impl Iterator<Item = Step>, stride: fn(&Step) -> isize) -> Self {
        let mut steps: SmallVec<[Step; 8]> = steps.filter(|step| step.count != 1).collect();
        steps.sort_unstable_by_key(|step| std::cmp::Reverse(stride(step).unsigned_abs()));
        steps.dedup_by(|inner, outer| {
            let count = inner.count as isize;
            let continues = (outer.to, outer.from) == (inner.to * count, inner.from * count);
            if continues {
                *outer = Step {
                    count: outer.count * inner.count,
                    ..*inner
                };
            }
            continues
        });
        Self(steps)
    }

    /// Copies `N` boxes of elements of `size` bytes in one pass.
    ///
    /// # Safety
    ///
    /// Every element that the loops reach from each pair of corners can be read on one side and
    /// written on the other, and none is reached on both.
    pub(super) unsafe fn copy<const N: usize>(&self, corners: [Corners; N], size: usize) {
        let (steps, run) = match self.0.split_last() {
            Some((row, outer)) if (row.to, row.from) == (size as isize, size as isize) => {
                (outer, row.count * size)
            }
            _ => (&self.0[..], size),
        };
        // A short run, as across the last axis, is a move or two if its length is a constant.
        macro_rules! runs {
            ($($bytes:literal)*) => {
                match run {
                    // SAFETY: the caller's promise.
                    $($bytes => walk(steps, corners, &|at| unsafe { ptr::copy_nonoverlapping(at.from, at.to, $bytes) }),)*
                    // SAFETY: the caller's promise.
                    _ => walk(steps, corners, &|at| unsafe { ptr::copy_nonoverlapping(at.from, at.to, run) }),
                }
            };
        }
        runs!(1 2 4 8 12 16 24 32 48 64);
    }

    /// Adds one box of `T` into another.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`], and the elements that are written are aligned and can be read.
    pub(super) unsafe fn add<T: Pod + AddAssign>(&self, corners: Corners) {
        // SAFETY: the caller's promise. Any bytes are a `T`.
        walk(&self.0, [corners], &|at| unsafe {
            *at.to.cast::<T>() += at.from.cast::<T>().read_unaligned()
        });
    }
}

fn walk<const N: usize>(steps: &[Step], corners: [Corners; N], visit: &impl Fn(Corners)) {
    let (outer, inner) = match *steps {
        [] => (ONCE, ONCE),
        [inner] => (ONCE, inner),
        [outer, inner] => (outer, inner),
        [first, ..] => {
            return (0..first.count)
                .for_each(|i| walk(&steps[1..], corners.map(|at| at.moved(first, i)), visit));
        }
    };
    // The hardware does not foresee jumps of many cache lines, as from one row's end to the next.
    let (writes_far, reads_far) = (
        inner.to.unsigned_abs() >= FAR,
        inner.from.unsigned_abs() >= FAR,
    );
    for i in 0..outer.count {
        for j in 0..inner.count {
            for at in corners {
                let at = at.moved(outer, i).moved(inner, j);
                if writes_far || reads_far {
                    let later = at.moved(inner, AHEAD);
                    prefetch(if writes_far { later.to } else { later.from });
                }
                visit(at);
            }
        }
    }
}

#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}
