//! The geometry of an exchange along one axis. Boxes are products of these runs.

use std::ops::Range;

use crate::block::Line;
use crate::limits::MAX_BOXES;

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
/// straight from its owner, however many blocks or periods away that is. `None` if that is too many.
pub(super) fn wanted(line: &Line, coord: usize, widths: [usize; 2]) -> Option<Vec<Run>> {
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
            if runs.len() == MAX_BOXES {
                return None;
            }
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
    Some(runs)
}

/// What any block wants of this rank's. The runs for one block are in the order of its [`wanted`].
/// `None` if those blocks want too many runs in all.
pub(super) fn offered(line: &Line, widths: [usize; 2]) -> Option<Vec<Run>> {
    if line.owned().is_empty() {
        return Some(Vec::new());
    }
    let parts = line.cuts.parts;
    let mut blocks = vec![line.coord];
    // Blocks below reach up with their high halo, and blocks above reach down with their low one.
    for (step, reach) in [(-1, widths[1]), (1, widths[0])] {
        let mut gap = 0;
        for distance in 1..parts as isize {
            let coord = line.coord as isize + step * distance;
            if gap >= reach || !(line.periodic || (0..parts as isize).contains(&coord)) {
                break;
            }
            let coord = coord.rem_euclid(parts as isize) as usize;
            if distance as usize > MAX_BOXES {
                return None;
            }
            blocks.push(coord);
            gap += line.range(coord).len();
        }
    }
    blocks.sort_unstable();
    blocks.dedup();
    let (mut offered, mut left) = (Vec::new(), MAX_BOXES);
    for coord in blocks {
        let runs = wanted(line, coord, widths)?;
        left = left.checked_sub(runs.len())?;
        let from_us = runs.into_iter().filter(|run| run.peer == line.coord);
        offered.extend(from_us.map(|run| Run { peer: coord, ..run }));
    }
    Some(offered)
}
