//! Copies that do not block: between a device and pinned memory, and between device buffers.

use cust::sys::{CUdeviceptr, CUstream};

use super::driver::{self, Copy3d, CopySide, check};
use super::fence::Access;
use super::stream::in_steps;
use super::{CudaBuffer, PinnedBuffer, Stream};
use crate::error::expect_size;
use crate::region::Block;
use crate::transfers::Direction;
use crate::{Element, Region, Result};

/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH`, in bytes.
const MAX_PITCH: usize = i32::MAX as usize;

impl Stream {
    /// Queues a copy of the packed values at the start of `from` into `region` of `to`.
    ///
    /// # Errors
    /// The region was cut from an array of another size, `from` is too short, `to` is on another
    /// device, or the driver fails.
    pub fn upload<T: Element>(
        &self,
        from: &PinnedBuffer<T>,
        to: &mut CudaBuffer<T>,
        region: &Region,
    ) -> Result<()> {
        region.check(to.len(), from.len().min(region.size()))?;
        self.upload_blocks(from, to, blocks::<T>(region, usize::MAX))?;
        self.count::<T>(Direction::Upload, region.size());
        Ok(())
    }

    /// Queues a copy of `region` of `from`, packed, to the start of `to`.
    ///
    /// ```
    /// use halocline_tensor::{Region, SharedTensor, cuda::Cuda};
    ///
    /// let gpu = Cuda::new(0)?;
    /// let field = SharedTensor::from_slice((2, 3), &[1, 2, 3, 4, 5, 6])?;
    /// let edge = Region::new(field.shape(), &[0..2, 2..3])?;
    /// let mut halo = gpu.allocate_pinned(edge.size())?;
    ///
    /// gpu.new_stream()?.download(field.read(&gpu)?, &edge, &mut halo)?;
    /// // The host is free to queue other work here.
    /// assert_eq!(halo.read()?, [3, 6]);
    /// # Ok::<(), halocline_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`upload`](Self::upload).
    pub fn download<T: Element>(
        &self,
        from: &CudaBuffer<T>,
        region: &Region,
        to: &mut PinnedBuffer<T>,
    ) -> Result<()> {
        region.check(from.len(), to.len().min(region.size()))?;
        self.download_blocks(from, blocks::<T>(region, usize::MAX), to)?;
        self.count::<T>(Direction::Download, region.size());
        Ok(())
    }

    /// Queues a copy of all of `from`, on any CUDA device, to `to`. A copy within one device does
    /// not count as a transfer.
    ///
    /// # Errors
    /// The lengths differ, `to` is on another device than the stream, or the driver fails.
    pub fn copy<T: Element>(&self, from: &CudaBuffer<T>, to: &mut CudaBuffer<T>) -> Result<()> {
        expect_size("the source buffer", to.len(), from.len())?;
        let (bytes, is_local) = (from.byte_size(), from.device() == to.device());
        if bytes == 0 {
            return Ok(());
        }
        self.submit(|work| {
            work.acquire(&from.fences, Access::Read)?;
            let (target, stream) = (work.write_address(to)?, work.raw_stream());
            let ours = self.card().context.as_raw();
            let theirs = from.device().context().as_raw();
            // SAFETY: both buffers hold `bytes` bytes, and both are fenced.
            unsafe {
                if is_local {
                    let code = driver::cuMemcpyDtoDAsync_v2(target, from.address, bytes, stream);
                    return check("cuMemcpyDtoDAsync", code);
                }
                let code =
                    driver::cuMemcpyPeerAsync(target, ours, from.address, theirs, bytes, stream);
                check("cuMemcpyPeerAsync", code)
            }
        })?;
        if !is_local {
            self.count::<T>(Direction::Direct, from.len());
        }
        Ok(())
    }

    /// The blocks come from a region that was checked against `to`.
    pub(super) fn upload_blocks<T: Element, P: Element>(
        &self,
        from: &PinnedBuffer<P>,
        to: &mut CudaBuffer<T>,
        blocks: impl IntoIterator<Item = Block>,
    ) -> Result<()> {
        self.submit(|work| {
            work.acquire(&from.fences, Access::Read)?;
            let copy = BlockCopy::new::<T, P>(from, work.write_address(to)?, work.raw_stream());
            copy.queue(blocks, Access::Write)
        })
    }

    /// The blocks come from a region that was checked against `from`.
    pub(super) fn download_blocks<T: Element, P: Element>(
        &self,
        from: &CudaBuffer<T>,
        blocks: impl IntoIterator<Item = Block>,
        to: &mut PinnedBuffer<P>,
    ) -> Result<()> {
        self.submit(|work| {
            work.acquire(&to.fences, Access::Write)?;
            let copy = BlockCopy::new::<T, P>(to, work.read_address(from)?, work.raw_stream());
            copy.queue(blocks, Access::Read)
        })
    }

    pub(super) fn count<T>(&self, direction: Direction, len: usize) {
        self.card().counter.add(direction, len * size_of::<T>());
    }
}

/// Cuts `region` into blocks of at most `max_bytes`, or of one element if that is larger.
pub(super) fn blocks<T>(region: &Region, max_bytes: usize) -> impl Iterator<Item = Block> {
    let element = size_of::<T>();
    (region.size() * element > 0)
        .then(|| region.blocks(max_bytes / element, MAX_PITCH / element))
        .into_iter()
        .flatten()
}

/// A fenced device buffer and the fenced pinned memory that holds its blocks back to back.
struct BlockCopy {
    pinned: *mut u8,
    pinned_bytes: usize,
    device: CUdeviceptr,
    element: usize,
    stream: CUstream,
}

impl BlockCopy {
    fn new<T, P: Element>(pinned: &PinnedBuffer<P>, device: CUdeviceptr, stream: CUstream) -> Self {
        Self {
            pinned: pinned.start.as_ptr().cast(),
            pinned_bytes: pinned.len() * size_of::<P>(),
            device,
            element: size_of::<T>(),
            stream,
        }
    }

    /// `access` is what happens to the device's side.
    fn queue(&self, blocks: impl IntoIterator<Item = Block>, access: Access) -> Result<()> {
        let mut packed = 0;
        in_steps(blocks, |block| {
            let host = self.pinned.wrapping_add(packed);
            packed += block.size() * self.element;
            assert!(
                packed <= self.pinned_bytes,
                "the pinned buffer is too short"
            );
            // SAFETY: the block lies inside both buffers, and both are fenced.
            unsafe { self.queue_block(block, host, access) }
        })
    }

    unsafe fn queue_block(&self, block: Block, host: *mut u8, access: Access) -> Result<()> {
        let [planes, rows, row] = block.axes;
        let (width, stream) = (row.count * self.element, self.stream);
        let device = self.device + (block.start * self.element) as CUdeviceptr;
        if block.size() == row.count {
            // SAFETY: the caller vouches for both ranges.
            let code = unsafe {
                match access {
                    Access::Write => driver::cuMemcpyHtoDAsync_v2(device, host, width, stream),
                    Access::Read => driver::cuMemcpyDtoHAsync_v2(host, device, width, stream),
                }
            };
            return check("cuMemcpyAsync", code);
        }
        let pitch = rows.stride * self.element;
        let device = CopySide::device(device, pitch, planes.stride / rows.stride);
        let host = CopySide::host(host, width, rows.count);
        let (from, to) = match access {
            Access::Write => (host, device),
            Access::Read => (device, host),
        };
        let copy = Copy3d {
            from,
            to,
            width_height_depth: [width, rows.count, planes.count],
        };
        // SAFETY: the caller vouches for both boxes.
        let code = unsafe { driver::cuMemcpy3DAsync_v2(&copy, stream) };
        check("cuMemcpy3DAsync", code)
    }
}
