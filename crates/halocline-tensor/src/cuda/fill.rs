//! Fills device memory with a value of any size, with no kernel and no transfer.

use std::iter;

use cust::sys::{CUdeviceptr, CUstream};

use super::driver::{self, check};
use super::stream::in_steps;
use super::{CudaBuffer, Stream};
use crate::{Element, Result};

impl Stream {
    /// Queues the setting of every element of `buffer` to `value`.
    ///
    /// # Errors
    /// The buffer is on another device, or the driver fails.
    pub fn fill<T: Element>(&self, buffer: &mut CudaBuffer<T>, value: T) -> Result<()> {
        let steps = plan(bytemuck::bytes_of(&value), buffer.byte_size());
        self.submit(|work| {
            let (start, stream) = (work.write_address(buffer)?, work.raw_stream());
            // SAFETY: the steps stay inside the buffer, which is fenced.
            in_steps(steps, |step| unsafe { step.queue(start, stream) })
        })
    }
}

/// Offsets are in bytes.
enum Step {
    Bytes {
        at: usize,
        value: u8,
        count: usize,
    },
    Words {
        at: usize,
        value: u32,
        count: usize,
    },
    /// Copies the buffer's first `bytes` bytes to `at`.
    Repeat {
        at: usize,
        bytes: usize,
    },
}

/// The driver can only repeat 1, 2 or 4 bytes. Other patterns are written once and then doubled.
fn plan(pattern: &[u8], total: usize) -> Vec<Step> {
    if total == 0 {
        return Vec::new();
    }
    if pattern.iter().all(|&byte| byte == pattern[0]) {
        let (at, value, count) = (0, pattern[0], total);
        return vec![Step::Bytes { at, value, count }];
    }
    let mut steps: Vec<_> = match pattern.as_chunks() {
        ([word], []) => {
            let (at, value, count) = (0, u32::from_ne_bytes(*word), total / 4);
            return vec![Step::Words { at, value, count }];
        }
        (words, []) => (words.iter().enumerate())
            .map(|(i, word)| (4 * i, u32::from_ne_bytes(*word), 1))
            .map(|(at, value, count)| Step::Words { at, value, count })
            .collect(),
        _ => (pattern.iter().enumerate())
            .map(|(at, &value)| (at, value, 1))
            .map(|(at, value, count)| Step::Bytes { at, value, count })
            .collect(),
    };
    let filled = iter::successors(Some(pattern.len()), |at| at.checked_mul(2));
    steps.extend(filled.take_while(|&at| at < total).map(|at| Step::Repeat {
        at,
        bytes: at.min(total - at),
    }));
    steps
}

impl Step {
    unsafe fn queue(self, start: CUdeviceptr, stream: CUstream) -> Result<()> {
        let to = |at: usize| start + at as CUdeviceptr;
        // SAFETY: the caller vouches for the memory.
        unsafe {
            match self {
                Self::Bytes { at, value, count } => check(
                    "cuMemsetD8Async",
                    driver::cuMemsetD8Async(to(at), value, count, stream),
                ),
                Self::Words { at, value, count } => check(
                    "cuMemsetD32Async",
                    driver::cuMemsetD32Async(to(at), value, count, stream),
                ),
                Self::Repeat { at, bytes } => check(
                    "cuMemcpyDtoDAsync",
                    driver::cuMemcpyDtoDAsync_v2(to(at), start, bytes, stream),
                ),
            }
        }
    }
}
