//! Moves one round of messages between a rank and its peers.

use std::fmt;

use super::{Schedule, Transfer};
use crate::transport::{Channel, Link};
use crate::{Result, World};

/// Which way the data flows.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    ToGhosts,
    ToOwners,
}

/// The ranks that a plan talks to, in ascending order, and a channel to each.
pub(super) struct Route {
    // Before `world`, which keeps what the channels refer to.
    channels: Vec<Box<dyn Channel>>,
    peers: Vec<usize>,
    world: World,
}

/// The transfers of one message, and its size.
fn message(transfers: &[Transfer], peer: usize) -> (&[Transfer], usize) {
    let start = transfers.partition_point(|transfer| transfer.peer() < peer);
    let message = &transfers[start..transfers.partition_point(|transfer| transfer.peer() <= peer)];
    (
        message,
        message.last().map_or(0, |last| last.in_message().end),
    )
}

impl Direction {
    /// The outgoing transfers and the incoming ones.
    fn of(self, schedule: &Schedule) -> [&[Transfer]; 2] {
        match self {
            Self::ToGhosts => [schedule.sends(), schedule.receives()],
            Self::ToOwners => [schedule.receives(), schedule.sends()],
        }
    }
}

impl Route {
    /// Collective.
    pub(super) fn new(world: &World, schedule: &Schedule) -> Result<Self> {
        let both = Direction::ToGhosts.of(schedule);
        let mut peers: Vec<usize> = both.iter().copied().flatten().map(Transfer::peer).collect();
        peers.sort_unstable();
        peers.dedup();
        let link = |&peer: &usize| Link {
            peer,
            capacity: message(both[0], peer).1.max(message(both[1], peer).1),
        };
        let channels = world
            .transport()
            .connect(&peers.iter().map(link).collect::<Vec<_>>())?;
        Ok(Self {
            channels,
            peers,
            world: world.clone(),
        })
    }

    /// How many of the peers that get any of `transfers` share memory with this rank.
    pub(super) fn shared(&self, transfers: &[Transfer]) -> usize {
        let channels = self.channels.iter().zip(&self.peers);
        channels
            .filter(|(channel, peer)| {
                channel.is_shared() && !message(transfers, **peer).0.is_empty()
            })
            .count()
    }

    pub(super) fn start(
        &mut self,
        schedule: &Schedule,
        direction: Direction,
        pack: &mut dyn FnMut(&Transfer, &mut [u8]),
    ) {
        let [outgoing, incoming] = direction.of(schedule);
        for (channel, &peer) in self.channels.iter_mut().zip(&self.peers) {
            channel.expect(message(incoming, peer).1);
        }
        for (channel, &peer) in self.channels.iter_mut().zip(&self.peers) {
            let (transfers, bytes) = message(outgoing, peer);
            channel.send(bytes, &mut |message| {
                transfers
                    .iter()
                    .for_each(|transfer| pack(transfer, &mut message[transfer.in_message()]))
            });
        }
    }

    /// Unpacks in the schedule's order, whatever the order of arrival.
    pub(super) fn finish(
        &mut self,
        schedule: &Schedule,
        direction: Direction,
        unpack: &mut dyn FnMut(&Transfer, &[u8]),
    ) -> Result<()> {
        let [_, incoming] = direction.of(schedule);
        let transport = self.world.transport();
        for (channel, &peer) in self.channels.iter_mut().zip(&self.peers) {
            let (transfers, bytes) = message(incoming, peer);
            transport.wait(peer, &Awaited(schedule, peer), &mut || {
                channel.has_arrived()
            })?;
            channel.receive(bytes, &mut |message| {
                transfers
                    .iter()
                    .for_each(|transfer| unpack(transfer, &message[transfer.in_message()]))
            });
        }
        // Otherwise a peer could be kept waiting until this rank next enters MPI.
        for (channel, &peer) in self.channels.iter_mut().zip(&self.peers) {
            transport.wait(peer, &Awaited(schedule, peer), &mut || channel.is_flushed())?;
        }
        Ok(())
    }
}

/// Names the arrays that are exchanged with a peer, if a wait for it goes wrong.
struct Awaited<'a>(&'a Schedule, usize);

impl fmt::Display for Awaited<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(schedule, peer) = *self;
        let transfers = || schedule.sends().iter().chain(schedule.receives());
        let is_exchanged = |array| {
            transfers().any(|transfer| (transfer.array(), transfer.peer()) == (array, peer))
        };
        let blocks = schedule.blocks().iter().enumerate();
        let names: Vec<&str> = blocks
            .filter(|&(array, _)| is_exchanged(array))
            .map(|(_, block)| block.name())
            .collect();
        write!(f, "the halo of `{}`", names.join("`, `"))
    }
}
