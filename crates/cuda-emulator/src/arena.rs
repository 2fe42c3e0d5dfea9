//! The address space that device memory and pinned memory come from.
//!
//! It is one sparse file, mapped twice. Programs get addresses in the first mapping, where only
//! pinned memory is accessible. The emulator's own copies go through the second. Workers map the
//! file at the first address, so kernels take pointers as they are.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::PathBuf;
use std::ptr;

pub const SIZE: usize = 1 << 40;
/// Far from where Linux puts programs, libraries and stacks, so it is free in workers too.
const PREFERRED_BASE: usize = 0x2000_0000_0000;
/// The inaccessible stretch between two allocations.
const GAP: usize = 256 << 10;
const ALIGNMENT: usize = 256;
/// As `f32` and as `f64`, this byte repeated is a NaN.
const POISON: u8 = 0xFF;

pub struct Arena {
    file: File,
    base: usize,
    backstage: usize,
    /// Addresses are never reused, so a stale pointer always faults.
    next: usize,
    page: usize,
}

impl Arena {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is a C string, and the new descriptor has no other owner.
        let file = unsafe {
            match libc::memfd_create(c"cuda-emulator".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.set_len(SIZE as u64)?;
        let base = map(&file, PREFERRED_BASE, libc::PROT_NONE)?;
        Ok(Self {
            backstage: map(&file, 0, libc::PROT_READ | libc::PROT_WRITE)?,
            file,
            base,
            next: base + GAP,
            // SAFETY: `sysconf` has no preconditions.
            page: unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize,
        })
    }

    pub fn base(&self) -> usize {
        self.base
    }

    /// A path by which a worker can open the file.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into()
    }

    pub fn contains(&self, address: usize) -> bool {
        (self.base..self.base + SIZE).contains(&address)
    }

    /// Poisoned memory that ends as close to the next gap as alignment allows.
    pub fn allocate(&mut self, bytes: usize, host_may_access: bool) -> Option<usize> {
        let end = self.next + bytes.next_multiple_of(self.page);
        if !self.contains(end + GAP) {
            return None;
        }
        self.next = end + GAP;
        let address = end - bytes.next_multiple_of(ALIGNMENT);
        // SAFETY: the range lies inside the second mapping, and nothing else uses it.
        unsafe { self.backstage(address).write_bytes(POISON, bytes) };
        let access = libc::PROT_READ | libc::PROT_WRITE;
        (!host_may_access || self.protect(address, bytes, access)).then_some(address)
    }

    pub fn free(&mut self, address: usize, bytes: usize) {
        self.protect(address, bytes, libc::PROT_NONE);
        let (start, len) = self.pages(address, bytes);
        // SAFETY: these pages of the second mapping belong to the allocation alone.
        unsafe { libc::madvise(self.backstage(start).cast(), len, libc::MADV_REMOVE) };
    }

    /// Where the emulator itself can reach the byte at `address`.
    pub fn backstage(&self, address: usize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.backstage + (address - self.base))
    }

    fn protect(&self, address: usize, bytes: usize, access: i32) -> bool {
        let (start, len) = self.pages(address, bytes);
        // SAFETY: these pages of the first mapping belong to one allocation.
        unsafe { libc::mprotect(ptr::without_provenance_mut(start), len, access) == 0 }
    }

    fn pages(&self, address: usize, bytes: usize) -> (usize, usize) {
        let start = address / self.page * self.page;
        (start, (address + bytes).next_multiple_of(self.page) - start)
    }
}

fn map(file: &File, hint: usize, access: i32) -> io::Result<usize> {
    let (hint, flags) = (hint as *mut _, libc::MAP_SHARED | libc::MAP_NORESERVE);
    // SAFETY: without `MAP_FIXED` this disturbs no other mapping.
    unsafe {
        let start = libc::mmap(hint, SIZE, access, flags, file.as_raw_fd(), 0);
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // A core dump would otherwise walk the whole terabyte.
        libc::madvise(start, SIZE, libc::MADV_DONTDUMP);
        Ok(start.expose_provenance())
    }
}
