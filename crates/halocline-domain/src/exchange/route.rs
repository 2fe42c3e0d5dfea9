//! Moves one round of messages over a plan's links.

use std::fmt;

use super::Transfer;
use super::schedule::Traffic;
use crate::transport::Ends;
use crate::{Block, Result, World};

/// A schedule as one direction of exchange sees it.
#[derive(Clone, Copy)]
pub(super) struct Flow<'a> {
    pub world: &'a World,
    pub blocks: &'a [Block],
    pub outgoing: &'a Traffic,
    pub incoming: &'a Traffic,
}

/// Names the arrays of a message, if a wait for it goes wrong.
struct Awaited<'a>(&'static str, &'a [Block], &'a [Transfer]);

impl fmt::Display for Awaited<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrays = self.2.chunk_by(|a, b| a.array() == b.array());
        let names: Vec<&str> = arrays
            .map(|transfers| self.1[transfers[0].array()].name())
            .collect();
        write!(f, "{} `{}`", self.0, names.join("`, `"))
    }
}

impl Flow<'_> {
    /// Collective.
    pub(super) fn connect(self) -> Result<Ends> {
        self.world
            .transport()
            .connect(&self.outgoing.links, &self.incoming.links)
    }

    pub(super) fn start(
        self,
        ends: &mut Ends,
        pack: &mut dyn FnMut(&Transfer, &mut [u8]),
    ) -> Result<()> {
        ends.inlets.iter_mut().for_each(|inlet| inlet.expect());
        for (outlet, transfers) in ends.outlets.iter_mut().zip(self.outgoing.messages()) {
            self.wait("room for the halo of", transfers, &mut || outlet.is_free())?;
            outlet.send(&mut |message| {
                transfers
                    .iter()
                    .for_each(|transfer| pack(transfer, &mut message[transfer.in_message()]))
            });
        }
        Ok(())
    }

    /// Unpacks in the schedule's order, whatever the order of arrival.
    pub(super) fn finish(
        self,
        ends: &mut Ends,
        unpack: &mut dyn FnMut(&Transfer, &[u8]),
    ) -> Result<()> {
        for (inlet, transfers) in ends.inlets.iter_mut().zip(self.incoming.messages()) {
            self.wait("the halo of", transfers, &mut || inlet.has_arrived())?;
            inlet.receive(&mut |message| {
                transfers
                    .iter()
                    .for_each(|transfer| unpack(transfer, &message[transfer.in_message()]))
            });
        }
        // Otherwise a peer could be kept waiting until this rank next enters MPI.
        for (outlet, transfers) in ends.outlets.iter_mut().zip(self.outgoing.messages()) {
            self.wait("a receipt for the halo of", transfers, &mut || {
                outlet.is_flushed()
            })?;
        }
        Ok(())
    }

    fn wait(
        self,
        what: &'static str,
        transfers: &[Transfer],
        ready: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        self.world.transport().wait(
            transfers[0].peer(),
            &Awaited(what, self.blocks, transfers),
            ready,
        )
    }
}
