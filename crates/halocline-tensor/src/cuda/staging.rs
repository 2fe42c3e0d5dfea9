//! Copies between ordinary host memory and a device, through two pinned buffers used in turn.
//!
//! The host fills or drains one while the device works on the other. The caller's slice is free
//! again on return, so host buffers need no fences.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::copy::blocks;
use super::stream::in_steps;
use super::{CudaBuffer, PinnedBuffer, Stream};
use crate::transfers::Direction;
use crate::{Element, Region, Result};

const CHUNK_BYTES: usize = 4 << 20;

type Chunks = [Option<PinnedBuffer<u8>>; 2];

/// The two buffers, which grow on demand up to the size of a chunk.
#[derive(Default)]
pub(super) struct Staging(Mutex<Chunks>);

impl Staging {
    pub(super) fn upload<T: Element>(
        &self,
        stream: &Stream,
        from: &[T],
        to: &mut CudaBuffer<T>,
        region: &Region,
    ) -> Result<()> {
        region.check(to.len(), from.len())?;
        let mut chunks = self.lock();
        let mut rest = from;
        in_steps(blocks::<T>(region, CHUNK_BYTES), |block| {
            let values = rest.split_off(..block.size()).expect("a checked size");
            let bytes: &[u8] = bytemuck::cast_slice(values);
            let chunk = take_turn(&mut chunks, stream, bytes.len())?;
            chunk.read_write()?[..bytes.len()].copy_from_slice(bytes);
            stream.upload_blocks(chunk, to, [block])
        })?;
        stream.count::<T>(Direction::Upload, from.len());
        Ok(())
    }

    pub(super) fn download<T: Element>(
        &self,
        stream: &Stream,
        from: &CudaBuffer<T>,
        region: &Region,
        to: &mut [T],
    ) -> Result<()> {
        region.check(from.len(), to.len())?;
        let mut chunks = self.lock();
        let mut rest = to;
        let mut in_flight: &mut [u8] = &mut [];
        for block in blocks::<T>(region, CHUNK_BYTES) {
            let values = rest.split_off_mut(..block.size()).expect("a checked size");
            let bytes = bytemuck::cast_slice_mut(values);
            stream.download_blocks(from, [block], take_turn(&mut chunks, stream, bytes.len())?)?;
            drain(chunks[1].as_ref(), in_flight)?;
            in_flight = bytes;
        }
        drain(chunks[0].as_ref(), in_flight)?;
        stream.count::<T>(Direction::Download, region.size());
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Chunks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Moves the chunk that has rested longest to the front, with room for `bytes`.
fn take_turn<'a>(
    chunks: &'a mut Chunks,
    stream: &Stream,
    bytes: usize,
) -> Result<&'a mut PinnedBuffer<u8>> {
    chunks.swap(0, 1);
    let chunk = match chunks[0].take() {
        Some(chunk) if chunk.len() >= bytes => chunk,
        _ => PinnedBuffer::zeroed(stream.card(), bytes.next_power_of_two())?,
    };
    Ok(chunks[0].insert(chunk))
}

fn drain(chunk: Option<&PinnedBuffer<u8>>, to: &mut [u8]) -> Result<()> {
    if let Some(chunk) = chunk.filter(|_| !to.is_empty()) {
        to.copy_from_slice(&chunk.read()?[..to.len()]);
    }
    Ok(())
}
