//! Packed halos on their way between the card and the host.
//!
//! They cross on a stream of their own, through pinned memory, while the interior is computed. A
//! fence covers a whole buffer, so each box has its own pair of buffers and waits for no other.

use std::collections::{HashMap, VecDeque};

use halocline_tensor::cuda::{Cuda, CudaBuffer, PinnedBuffer, Stream};
use halocline_tensor::{Device, Region, Shape};

use crate::Result;

#[derive(Debug)]
struct Parcel {
    on_card: CudaBuffer<u8>,
    on_host: PinnedBuffer<u8>,
    all: Region,
}

#[derive(Debug)]
pub(super) struct Parcels {
    card: Cuda,
    stream: Stream,
    /// By size.
    free: HashMap<usize, Vec<Parcel>>,
    /// In the order in which they were packed.
    leaving: VecDeque<Parcel>,
    arrived: Vec<Parcel>,
}

impl Parcels {
    pub(super) fn new(card: &Cuda) -> Result<Self> {
        Ok(Self {
            card: card.clone(),
            stream: card.new_stream()?,
            free: HashMap::new(),
            leaving: VecDeque::new(),
            arrived: Vec::new(),
        })
    }

    /// Queues the download of the `bytes` that `pack` queues a kernel to write.
    pub(super) fn download(
        &mut self,
        bytes: usize,
        pack: impl FnOnce(&mut CudaBuffer<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut parcel = self.take(bytes)?;
        pack(&mut parcel.on_card)?;
        (self.stream).download(&parcel.on_card, &parcel.all, &mut parcel.on_host)?;
        self.leaving.push_back(parcel);
        Ok(())
    }

    /// Waits for the oldest download, and copies it to `bytes`.
    pub(super) fn collect(&mut self, bytes: &mut [u8]) -> Result<()> {
        let parcel = self.leaving.pop_front().expect("it was packed ahead");
        bytes.copy_from_slice(parcel.on_host.read()?);
        self.free.entry(bytes.len()).or_default().push(parcel);
        Ok(())
    }

    /// Queues the upload of `bytes`, and has `unpack` queue the kernel that reads them.
    pub(super) fn upload(
        &mut self,
        bytes: &[u8],
        unpack: impl FnOnce(&mut CudaBuffer<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut parcel = self.take(bytes.len())?;
        parcel.on_host.read_write()?.copy_from_slice(bytes);
        (self.stream).upload(&parcel.on_host, &mut parcel.on_card, &parcel.all)?;
        unpack(&mut parcel.on_card)?;
        self.arrived.push(parcel);
        Ok(())
    }

    /// Lets the next exchange use the parcels that have arrived.
    pub(super) fn recycle(&mut self) {
        for parcel in self.arrived.drain(..) {
            let free = self.free.entry(parcel.on_card.len()).or_default();
            free.push(parcel);
        }
    }

    fn take(&mut self, bytes: usize) -> Result<Parcel> {
        if let Some(parcel) = self.free.get_mut(&bytes).and_then(Vec::pop) {
            return Ok(parcel);
        }
        Ok(Parcel {
            on_card: self.card.allocate(bytes)?,
            on_host: self.card.allocate_pinned(bytes)?,
            all: Region::new(&Shape::new(bytes)?, std::slice::from_ref(&(0..bytes)))?,
        })
    }
}
