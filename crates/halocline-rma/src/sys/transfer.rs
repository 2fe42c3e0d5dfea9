//! Puts, gets and atomic updates on an untyped window (MPI 3.1 §11.3).

use std::ffi::c_int;

use mpi::ffi;

use super::{Place, RawWindow, call};
use crate::{Error, Number, Op, Result};

/// The most bytes in one call, as MPI counts in `int`. A multiple of the size of every `Number`.
const CHUNK: usize = 1 << 30;

impl RawWindow {
    /// Starts `transfer(done, count, displacement, window)` for each chunk of `len` items.
    fn in_chunks<T>(
        &self,
        at: Place,
        len: usize,
        transfer: impl Fn(usize, c_int, ffi::MPI_Aint, ffi::MPI_Win) -> Result<()>,
    ) -> Result<()> {
        let (window, size) = (self.handle()?, size_of::<T>());
        chunks(len, size).try_for_each(|(done, count)| {
            let at = Place {
                byte: at.byte + done * size,
                ..at
            };
            transfer(
                done,
                count as c_int,
                self.displacement(at, count * size),
                window,
            )
        })
    }

    /// # Safety
    ///
    /// `from` must stay borrowed until a flush, even after an error.
    pub(crate) unsafe fn start_put(&self, at: Place, from: &[u8]) -> Result<()> {
        let byte = super::halocline_rma_byte();
        self.in_chunks::<u8>(at, from.len(), |done, count, to, window| {
            let from = from[done..].as_ptr().cast();
            // SAFETY: the chunk lies inside both buffers, and the caller keeps ours alive.
            unsafe { call!(MPI_Put(from, count, byte, at.rank, to, count, byte, window)) }
        })
    }

    /// # Safety
    ///
    /// `into` must stay borrowed and untouched until a flush, even after an error.
    pub(crate) unsafe fn start_get(&self, at: Place, into: &mut [u8]) -> Result<()> {
        let (byte, len, into) = (super::halocline_rma_byte(), into.len(), into.as_mut_ptr());
        self.in_chunks::<u8>(at, len, |done, count, from, window| {
            let into = into.wrapping_add(done).cast();
            // SAFETY: the chunk lies inside both buffers, and the caller keeps ours alive.
            unsafe {
                call!(MPI_Get(
                    into, count, byte, at.rank, from, count, byte, window
                ))
            }
        })
    }

    /// # Safety
    ///
    /// `from` must stay borrowed until a flush, even after an error.
    pub(crate) unsafe fn start_accumulate<T: Number>(
        &self,
        at: Place,
        from: &[T],
        op: Op,
    ) -> Result<()> {
        if is_miscomputed::<T>(op) {
            let place = |index| Place {
                byte: at.byte + index * size_of::<T>(),
                ..at
            };
            let update = |(index, &value)| self.emulate_extreme(place(index), value, op).map(drop);
            return from.iter().enumerate().try_for_each(update);
        }
        let (kind, op) = (T::datatype(), raw_op::<T>(op)?);
        self.in_chunks::<T>(at, from.len(), |done, count, to, window| {
            let from = from[done..].as_ptr().cast();
            // SAFETY: the chunk lies inside both buffers, and the caller keeps ours alive.
            unsafe {
                call!(MPI_Accumulate(
                    from, count, kind, at.rank, to, count, kind, op, window
                ))
            }
        })
    }

    /// Updates one element, or only reads it if `op` is `None`. Complete at both ends on return.
    #[inline(never)]
    pub(crate) fn fetch_and_op<T: Number>(&self, at: Place, value: T, op: Option<Op>) -> Result<T> {
        if let Some(op) = op.filter(|&op| is_miscomputed::<T>(op)) {
            return self.emulate_extreme(at, value, op);
        }
        let op = op.map_or_else(|| Ok(super::halocline_rma_no_op()), raw_op::<T>)?;
        let (window, to, mut old) = (self.handle()?, self.displacement(at, size_of::<T>()), value);
        let (new, result) = ((&raw const value).cast(), (&raw mut old).cast());
        let kind = T::datatype();
        // SAFETY: the element is in bounds, and both locals outlive the flush.
        let started =
            unsafe { call!(MPI_Fetch_and_op(new, result, kind, at.rank, to, op, window)) };
        self.finish(Some(at.rank), started)?;
        Ok(old)
    }

    /// Complete at both ends on return. `T` is an integer, as MPI allows no other.
    #[inline(never)]
    pub(crate) fn compare_and_swap<T: Number>(&self, at: Place, old: T, new: T) -> Result<T> {
        assert!(!T::IS_FLOAT);
        let (window, to, mut found) = (self.handle()?, self.displacement(at, size_of::<T>()), old);
        let (new, old) = ((&raw const new).cast(), (&raw const old).cast());
        let (result, kind) = ((&raw mut found).cast(), T::datatype());
        // SAFETY: the element is in bounds, and the three locals outlive the flush.
        let started = unsafe {
            call!(MPI_Compare_and_swap(
                new, old, result, kind, at.rank, to, window
            ))
        };
        self.finish(Some(at.rank), started)?;
        Ok(found)
    }

    /// `Op::Min` or `Op::Max` on an integer, from compare-and-swap. Returns the value before.
    fn emulate_extreme<T: Number>(&self, at: Place, value: T, op: Op) -> Result<T> {
        let mut old = self.fetch_and_op(at, value, None)?;
        while if op == Op::Min {
            value < old
        } else {
            value > old
        } {
            let found = self.compare_and_swap(at, old, value)?;
            if found == old {
                break;
            }
            old = found;
        }
        Ok(old)
    }
}

/// MPICH 4.0 takes the minimum and maximum of unsigned integers as if they were signed. Only an
/// epoch, which keeps MPI running, asks for either.
fn is_miscomputed<T: Number>(op: Op) -> bool {
    if T::IS_FLOAT || !matches!(op, Op::Min | Op::Max) {
        return false;
    }
    let (mut all_ones, mut larger) = (T::zeroed(), T::ONE);
    bytemuck::bytes_of_mut(&mut all_ones).fill(u8::MAX);
    let (operand, result) = ((&raw const all_ones).cast(), (&raw mut larger).cast());
    let kind = T::datatype();
    // SAFETY: MPI is running, and each buffer holds one element of the type named.
    unsafe { ffi::MPI_Reduce_local(operand, result, 1, kind, ffi::RSMPI_MAX) };
    larger < all_ones
}

#[inline]
fn raw_op<T: Number>(op: Op) -> Result<ffi::MPI_Op> {
    if T::IS_FLOAT && matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor) {
        return Err(Error::Usage(format!(
            "`{op:?}` needs integers, not `{}`",
            T::NAME
        )));
    }
    // SAFETY: the statics are constants of the MPI library.
    Ok(unsafe {
        match op {
            Op::Replace => super::halocline_rma_replace(),
            Op::Sum => ffi::RSMPI_SUM,
            Op::Product => ffi::RSMPI_PROD,
            Op::Min => ffi::RSMPI_MIN,
            Op::Max => ffi::RSMPI_MAX,
            Op::BitAnd => ffi::RSMPI_BAND,
            Op::BitOr => ffi::RSMPI_BOR,
            Op::BitXor => ffi::RSMPI_BXOR,
        }
    })
}

/// Cuts `len` items of `size` bytes into pieces that MPI can count: the start and length of each.
fn chunks(len: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let most = CHUNK / size;
    (0..len)
        .step_by(most)
        .map(move |done| (done, most.min(len - done)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn transfers_over_2_gib_are_cut_into_pieces() {
        let pieces = |len, size| super::chunks(len, size).collect::<Vec<_>>();
        let gib = 1 << 30;
        assert_eq!(pieces(2 * gib + 5, 1), [(0, gib), (gib, gib), (2 * gib, 5)]);
        assert_eq!(pieces(gib / 4, 8), [(0, gib / 8), (gib / 8, gib / 8)]);
        assert_eq!(pieces(0, 8), []);
    }
}
