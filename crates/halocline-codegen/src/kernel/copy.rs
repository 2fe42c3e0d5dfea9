//! Asynchronous copies, and waiting for them.

use std::marker::PhantomData;

use super::statement::Primitive;
use super::values::known;
use super::{Array, Block, Group, Index, Kind, ReadWrite, Tile};
use crate::{Element, Expr};

/// Every shared array is aligned to this many bytes, which is thus the most that a copy can ask.
pub(crate) const SHARED_ALIGNMENT: u32 = super::DYNAMIC_SHARED_ALIGNMENT as u32;

/// An array from some offset on, as one end of a copy. See [`Array::offset`].
#[derive(Clone, Copy, Debug)]
pub struct Tail<'k, T, Access = ReadWrite> {
    array: usize,
    offset: Expr<'k, i64>,
    marker: PhantomData<(T, Access)>,
}

impl<'k, T: Element, Access: Copy> Array<'k, T, Access> {
    /// This array from the element `offset` on, for [`CopyGroup::memcpy_async`].
    pub fn offset(self, offset: impl Index<'k>) -> Tail<'k, T, Access> {
        Tail {
            array: self.number,
            offset: offset.into_index(),
            marker: PhantomData,
        }
    }
}

/// A group that can copy asynchronously: a [`Block`] or a [`Tile`].
///
/// All its threads must make each call together, with the same arguments.
pub trait CopyGroup<'k>: Group<'k> {
    /// Starts to copy `count` elements (not bytes) from one array to another. Neither range may
    /// be written, nor the target read, until a wait has covered the copy. It does not sync
    /// first, so a barrier must stand between it and other threads' earlier use of either range.
    ///
    /// From sm_80 on, a copy from global to shared memory runs beside the computation.
    #[track_caller]
    fn memcpy_async<T: Element, A>(
        self,
        to: Tail<'k, T>,
        from: Tail<'k, T, A>,
        count: impl Index<'k>,
    ) {
        copy(self, to, from, count.into_index(), None);
    }

    /// Like [`memcpy_async`](Self::memcpy_async), where both addresses and the size in bytes are
    /// multiples of `alignment`, a power of two up to 128. The fastest copies need 16.
    ///
    /// The promise is checked: when the kernel is built for constants, else as it runs.
    #[track_caller]
    fn memcpy_async_aligned<T: Element, A>(
        self,
        to: Tail<'k, T>,
        from: Tail<'k, T, A>,
        count: impl Index<'k>,
        alignment: u32,
    ) {
        copy(self, to, from, count.into_index(), Some(alignment));
    }

    /// Waits for all of the group's copies, then syncs it.
    #[track_caller]
    fn wait(self) {
        let (k, group) = self.parts();
        k.effect(
            Primitive::Wait {
                group,
                pending: None,
            },
            &[],
        );
    }

    /// Waits for all of the group's copies but the newest `pending`, then syncs it.
    #[track_caller]
    fn wait_prior(self, pending: u32) {
        let (k, group) = self.parts();
        k.effect(
            Primitive::Wait {
                group,
                pending: Some(pending),
            },
            &[],
        );
    }
}

impl<'k> CopyGroup<'k> for Block<'k> {}
impl<'k> CopyGroup<'k> for Tile<'k> {}

#[track_caller]
fn copy<'k, T: Element, A>(
    group: impl Group<'k>,
    to: Tail<'k, T>,
    from: Tail<'k, T, A>,
    count: Expr<'k, i64>,
    alignment: Option<u32>,
) {
    let (k, group) = group.parts();
    if to.array == from.array {
        k.refuse("a copy needs two different arrays".to_owned());
    }
    for (array, offset) in [(to.array, to.offset), (from.array, from.offset)] {
        if let Kind::Shared(len) | Kind::Scratch(len) = k.parameter(array).kind {
            let [offset, count] = [offset, count].map(|n| i128::from(known(n).unwrap_or(0)));
            if offset < 0 || count < 0 || offset + count > len as i128 {
                let end = offset + count;
                k.refuse(format!(
                    "a copy of elements {offset}..{end} is outside an array of {len}"
                ));
            }
        }
    }
    match alignment {
        Some(bytes) if !bytes.is_power_of_two() || bytes > SHARED_ALIGNMENT => k.refuse(format!(
            "an alignment is a power of two up to {SHARED_ALIGNMENT}, not {bytes}"
        )),
        Some(alignment) => {
            for (what, elements) in [
                ("target's offset", to.offset),
                ("source's offset", from.offset),
                ("size", count),
            ] {
                let bytes = i128::from(known(elements).unwrap_or(0)) * T::TYPE.size() as i128;
                if bytes % i128::from(alignment) != 0 {
                    k.refuse(format!("the copy's {what} is {bytes} bytes, which is no multiple of its alignment, {alignment}"));
                }
            }
        }
        None => {}
    }
    let copy = Primitive::Copy {
        group,
        to: to.array,
        from: from.array,
        alignment,
    };
    k.effect(copy, &[to.offset, from.offset, count].map(|n| k.id(n)));
}
