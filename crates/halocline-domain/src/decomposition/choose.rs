//! Chooses a process grid.

/// A grid this close to the least traffic may win by cutting earlier axes.
const NEAR: f64 = 1.1;
/// Cutting the last axis shortens the rows that loops run along, and its faces are strided, so
/// they cost about this many times as much to pack.
const LAST_AXIS_WEIGHT: f64 = 2.0;

struct Candidate {
    parts: Vec<usize>,
    /// The ranks that get no cell.
    idle: usize,
    /// The cells on the cut faces of the largest block.
    traffic: f64,
}

/// The grid of `ranks` blocks that keeps the entries of `given` other than 0, if there is one.
pub(super) fn process_grid(shape: &[usize], given: &[usize], ranks: usize) -> Option<Vec<usize>> {
    let divisors: Vec<usize> = (1..=ranks.isqrt())
        .filter(|divisor| ranks.is_multiple_of(*divisor))
        .flat_map(|divisor| [divisor, ranks / divisor])
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect();
    // Two passes, because the candidates are too many to keep when the axes are many.
    let each = |visit: &mut dyn FnMut(Candidate)| {
        for_each_grid(given, &divisors, ranks, &mut Vec::new(), &mut |parts| {
            visit(Candidate::new(shape, parts, ranks))
        });
    };
    let mut least = (usize::MAX, f64::INFINITY);
    each(&mut |grid| {
        if (grid.idle, grid.traffic) < least {
            least = (grid.idle, grid.traffic);
        }
    });
    let mut best: Option<Vec<usize>> = None;
    each(&mut |grid| {
        let near = grid.idle == least.0 && grid.traffic <= least.1 * NEAR;
        if near
            && best
                .as_ref()
                .is_none_or(|best| grid.parts.iter().rev().lt(best.iter().rev()))
        {
            best = Some(grid.parts);
        }
    });
    best
}

fn for_each_grid(
    given: &[usize],
    divisors: &[usize],
    left: usize,
    parts: &mut Vec<usize>,
    visit: &mut dyn FnMut(&[usize]),
) {
    let Some(&wanted) = given.get(parts.len()) else {
        return if left == 1 {
            visit(parts)
        };
    };
    for &count in divisors.iter().take_while(|&&count| count <= left) {
        if left.is_multiple_of(count) && (wanted == 0 || wanted == count) {
            parts.push(count);
            for_each_grid(given, divisors, left / count, parts, visit);
            parts.pop();
        }
    }
}

impl Candidate {
    fn new(shape: &[usize], parts: &[usize], ranks: usize) -> Self {
        let axes = || {
            shape
                .iter()
                .zip(parts)
                .map(|(&len, &parts)| (len.max(1), parts))
        };
        let busy: usize = axes().map(|(len, parts)| len.min(parts)).product();
        let volume: f64 = axes()
            .map(|(len, parts)| len.div_ceil(parts) as f64)
            .product();
        let faces = axes().enumerate().map(|(axis, (len, parts))| {
            let weight = if axis + 1 == shape.len() {
                LAST_AXIS_WEIGHT
            } else {
                1.0
            };
            if parts == 1 {
                0.0
            } else {
                weight * volume / len.div_ceil(parts) as f64
            }
        });
        Self {
            parts: parts.to_vec(),
            idle: ranks - busy,
            traffic: faces.sum(),
        }
    }
}
