//! Links as MPI messages, cut into pieces that fit MPI's counts.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::Rc;
use std::slice;

use mpi::ffi::{self, MPI_Comm};

use super::job::{Job, Request, all_done};
use crate::transport::buffer::Buffer;
use crate::transport::{Inlet, Link, Outlet};

/// Where a message goes to or comes from.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub comm: MPI_Comm,
    pub peer: c_int,
    pub tag: c_int,
    /// The most bytes in one piece. Both ends use the same.
    pub limit: usize,
}

impl Envelope {
    fn pieces(self, bytes: usize) -> impl Iterator<Item = (usize, c_int)> {
        (0..bytes)
            .step_by(self.limit)
            .map(move |at| (at, self.limit.min(bytes - at) as c_int))
    }

    /// # Safety
    ///
    /// The `bytes` at `start` stay valid and unchanged until the new `requests` are done.
    pub(super) unsafe fn send(self, start: *const u8, bytes: usize, requests: &mut Vec<Request>) {
        requests.extend(self.pieces(bytes).map(|(at, count)| {
            // SAFETY: the piece lies within the caller's memory.
            Request::start("MPI_Isend", |request| unsafe {
                let piece = start.add(at).cast();
                ffi::MPI_Isend(
                    piece,
                    count,
                    ffi::RSMPI_UINT8_T,
                    self.peer,
                    self.tag,
                    self.comm,
                    request,
                )
            })
        }));
    }

    /// # Safety
    ///
    /// The `bytes` at `start` stay valid and unused until the new `requests` are done.
    pub(super) unsafe fn receive(self, start: *mut u8, bytes: usize, requests: &mut Vec<Request>) {
        requests.extend(self.pieces(bytes).map(|(at, count)| {
            // SAFETY: the piece lies within the caller's memory.
            Request::start("MPI_Irecv", |request| unsafe {
                let piece = start.add(at).cast();
                ffi::MPI_Irecv(
                    piece,
                    count,
                    ffi::RSMPI_UINT8_T,
                    self.peer,
                    self.tag,
                    self.comm,
                    request,
                )
            })
        }));
    }
}

/// Messages that were still in flight when their plan was dropped. A drop must not wait.
#[derive(Default)]
pub(super) struct Orphans(RefCell<Vec<(Vec<Request>, Buffer)>>);

impl Orphans {
    /// Frees those that have since completed.
    pub(super) fn sweep(&self) {
        self.0
            .borrow_mut()
            .retain_mut(|(requests, _)| !all_done(requests));
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        // MPI may yet touch these buffers.
        self.0.get_mut().drain(..).for_each(std::mem::forget);
    }
}

/// Either end of a link.
pub(super) struct Message {
    job: Rc<Job>,
    orphans: Rc<Orphans>,
    envelope: Envelope,
    bytes: usize,
    /// MPI's while there are requests.
    buffer: Buffer,
    requests: Vec<Request>,
}

impl Message {
    pub(super) fn new(
        job: &Rc<Job>,
        orphans: &Rc<Orphans>,
        envelope: Envelope,
        link: Link,
    ) -> Self {
        Self {
            job: Rc::clone(job),
            orphans: Rc::clone(orphans),
            envelope,
            bytes: link.bytes,
            buffer: Buffer::new(link.bytes),
            requests: Vec::with_capacity(link.bytes.div_ceil(envelope.limit)),
        }
    }

    fn is_idle(&mut self) -> bool {
        self.job.assert_open();
        all_done(&mut self.requests)
    }
}

impl Outlet for Message {
    fn is_free(&mut self) -> bool {
        self.is_idle()
    }

    fn send(&mut self, fill: &mut dyn FnMut(&mut [u8])) {
        assert!(self.is_idle());
        // SAFETY: no request is using the buffer. It outlives the new ones, if need be as an orphan.
        unsafe {
            fill(slice::from_raw_parts_mut(self.buffer.start(), self.bytes));
            self.envelope
                .send(self.buffer.start(), self.bytes, &mut self.requests);
        }
    }

    fn is_flushed(&mut self) -> bool {
        self.is_idle()
    }

    fn is_shared(&self) -> bool {
        false
    }
}

impl Inlet for Message {
    fn expect(&mut self) {
        assert!(self.is_idle());
        // SAFETY: no request is using the buffer. It outlives the new ones, if need be as an orphan.
        unsafe {
            self.envelope
                .receive(self.buffer.start(), self.bytes, &mut self.requests)
        }
    }

    fn has_arrived(&mut self) -> bool {
        self.is_idle()
    }

    fn receive(&mut self, drain: &mut dyn FnMut(&[u8])) {
        assert!(self.is_idle());
        // SAFETY: no request is using the buffer.
        drain(unsafe { slice::from_raw_parts(self.buffer.start(), self.bytes) });
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        if !self.requests.is_empty() {
            let buffer = std::mem::replace(&mut self.buffer, Buffer::new(0));
            self.orphans
                .0
                .borrow_mut()
                .push((std::mem::take(&mut self.requests), buffer));
        }
    }
}
