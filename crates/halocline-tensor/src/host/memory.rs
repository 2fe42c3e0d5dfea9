//! Zeroed, aligned bytes: from the heap when small, straight from the system when large.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;

use memmap2::MmapMut;

const CACHE_LINE: usize = 64;
const MAP_FROM: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;

pub(super) struct Memory {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Heap(Layout),
    /// The mapping is longer than needed, so that an aligned start lies `skipped` bytes into it.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Mapping {
        map: MmapMut,
        skipped: usize,
    },
}

// SAFETY: `Memory` owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Memory {}
// SAFETY: nothing is written through a shared reference.
unsafe impl Sync for Memory {}

impl Memory {
    /// `None` if the system has no room.
    pub(super) fn zeroed(len: usize, align: usize) -> Option<Self> {
        if len < MAP_FROM {
            let layout = Layout::from_size_align(len.max(1), align.max(CACHE_LINE)).ok()?;
            // SAFETY: the layout is not empty.
            let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
            let owner = Owner::Heap(layout);
            return Some(Self { start, len, owner });
        }
        let huge = len >= HUGE_PAGE;
        let align = align.max(if huge { HUGE_PAGE } else { CACHE_LINE });
        let mut map = MmapMut::map_anon(len.checked_add(align)?).ok()?;
        let skipped = map.as_ptr().addr().wrapping_neg() % align;
        #[cfg(target_os = "linux")]
        if huge {
            // Only a hint: a kernel without huge pages refuses it, and small pages work too.
            let _ = map.advise_range(memmap2::Advice::HugePage, skipped, len);
        }
        let start = NonNull::from(&mut map[skipped..]).cast();
        let owner = Owner::Mapping { map, skipped };
        Some(Self { start, len, owner })
    }

    #[inline]
    pub(super) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(super) fn zero(&mut self, range: Range<usize>) {
        assert!(range.start <= range.end && range.end <= self.len);
        let returned = self.return_pages(&range).unwrap_or(range.end..range.end);
        for edge in [range.start..returned.start, returned.end..range.end] {
            // SAFETY: both edges lie inside `range`, which was checked above.
            unsafe { self.start.add(edge.start).write_bytes(0, edge.len()) };
        }
    }

    /// Gives the system the whole pages in `range`, which then read as zero, and says which.
    #[cfg(target_os = "linux")]
    fn return_pages(&mut self, range: &Range<usize>) -> Option<Range<usize>> {
        let Owner::Mapping { map, skipped } = &self.owner else {
            return None;
        };
        // SAFETY: `sysconf` has no preconditions.
        let page = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
        let start = (skipped + range.start).next_multiple_of(page);
        let end = (skipped + range.end) / page * page;
        let len = end.checked_sub(start)?;
        // SAFETY: on a private anonymous mapping this zeroes the pages, and nothing borrows them.
        unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, len) }
            .ok()?;
        Some(start - skipped..end - skipped)
    }

    /// Other systems do not promise that returned pages read as zero.
    #[cfg(not(target_os = "linux"))]
    fn return_pages(&mut self, _: &Range<usize>) -> Option<Range<usize>> {
        None
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `start` came from the global allocator with this layout.
            unsafe { alloc::dealloc(self.start(), layout) };
        }
    }
}
