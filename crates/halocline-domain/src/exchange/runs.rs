//! The geometry of an exchange along one axis. Boxes are products of these runs.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::block::Line;

/// Consecutive entries that one block wants and one block owns.
#[derive(Clone, Debug)]
pub(super) struct Run {
    /// The block at the other end.
    pub peer: usize,
    /// Local indices in the owner's array.
    pub source: Range<usize>,
    /// Local indices in the array of the block that wants them.
    pub destination: Range<usize>,
    /// Whether the destination is in the halo along this axis.
    pub ghost: bool,
}

/// What block `coord` wants, from low to high, its own entries included. Each ghost entry comes
/// straight from its owner, however many blocks or periods away that is.
pub(super) fn wanted(line: &Line, coord: usize, widths: [usize; 2]) -> Vec<Run> {
    let len = line.len() as isize;
    let owned = line.range(coord);
    let (start, end) = (owned.start as isize, owned.end as isize);
    let origin = start - line.halo[0] as isize;
    let zones = [
        (start - widths[0] as isize..start, true),
        (start..end, false),
        (end..end + widths[1] as isize, true),
    ];
    let mut runs = Vec::new();
    for (mut zone, ghost) in zones {
        if !line.periodic || len == 0 {
            zone = zone.start.max(0)..zone.end.min(len);
        }
        while !zone.is_empty() {
            let entry = zone.start.rem_euclid(len) as usize;
            let peer = line.owner(entry);
            let theirs = line.range(peer);
            let count = zone.len().min(theirs.end - entry);
            let (from, to) = (
                line.halo[0] + entry - theirs.start,
                (zone.start - origin) as usize,
            );
            runs.push(Run {
                peer,
                source: from..from + count,
                destination: to..to + count,
                ghost,
            });
            zone.start += count as isize;
        }
    }
    runs
}

/// What any block wants of this rank's. The runs for one block are in the order of its [`wanted`].
pub(super) fn offered(line: &Line, widths: [usize; 2]) -> Vec<Run> {
    if line.owned().is_empty() {
        return Vec::new();
    }
    let parts = line.cuts.parts;
    let mut blocks = BTreeSet::from([line.coord]);
    // Blocks below reach up with their high halo, and blocks above reach down with their low one.
    for (step, reach) in [(-1, widths[1]), (1, widths[0])] {
        let mut gap = 0;
        for distance in 1..parts as isize {
            let coord = line.coord as isize + step * distance;
            if gap >= reach || !(line.periodic || (0..parts as isize).contains(&coord)) {
                break;
            }
            let coord = coord.rem_euclid(parts as isize) as usize;
            blocks.insert(coord);
            gap += line.range(coord).len();
        }
    }
    let from_us = |coord| {
        let runs = wanted(line, coord, widths).into_iter();
        runs.filter(|run| run.peer == line.coord)
            .map(move |run| Run { peer: coord, ..run })
    };
    blocks.into_iter().flat_map(from_us).collect()
}
