//! Chooses a process grid.

/// A grid this close to the least traffic may win by cutting earlier axes.
const NEAR: f64 = 1.1;
/// Cutting the last axis shortens the rows that loops run along, and its faces are strided, so
/// they cost about this many times as much to pack.
const LAST_AXIS_WEIGHT: f64 = 2.0;

/// The number of ways to write `ranks` as a product over `axes` axes, saturating.
pub(super) fn count_grids(mut ranks: usize, axes: usize) -> usize {
    let (mut grids, mut prime) = (1.0, 2);
    while ranks > 1 {
        if prime > ranks / prime {
            prime = ranks;
        }
        // A prime's factors are dealt out to the axes in (factors + axes − 1 choose factors) ways.
        let mut factors = 0;
        while ranks.is_multiple_of(prime) {
            ranks /= prime;
            factors += 1;
            grids = grids * (factors + axes - 1) as f64 / factors as f64;
        }
        prime += 1;
    }
    grids as usize
}

/// The best grid that keeps the entries of `given` other than 0, and whose other entries multiply
/// to `ranks`. If there are no others, `ranks` is 1.
pub(super) fn process_grid(shape: &[usize], given: &[usize], ranks: usize) -> Vec<usize> {
    let divisors: Vec<usize> = (1..=ranks.isqrt())
        .filter(|divisor| ranks.is_multiple_of(*divisor))
        .flat_map(|divisor| [divisor, ranks / divisor])
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect();
    let open: Vec<usize> = (0..given.len()).filter(|&axis| given[axis] == 0).collect();
    // Two passes, because the candidates are too many to keep when the axes are many.
    let each = |visit: &mut dyn FnMut(&[usize])| {
        for_each_grid(&open, &divisors, ranks, &mut given.to_vec(), visit);
    };
    let mut least = (usize::MAX, f64::INFINITY);
    each(&mut |parts| {
        let cost = cost(shape, parts);
        if cost < least {
            least = cost;
        }
    });
    let mut best: Option<Vec<usize>> = None;
    each(&mut |parts| {
        let (idle, traffic) = cost(shape, parts);
        let near = idle == least.0 && traffic <= least.1 * NEAR;
        if near
            && best
                .as_ref()
                .is_none_or(|best| parts.iter().rev().lt(best.iter().rev()))
        {
            best = Some(parts.to_vec());
        }
    });
    best.expect("the least is near itself")
}

/// Visits each way to deal out the factors of `left` to the `open` axes of `parts`.
fn for_each_grid(
    open: &[usize],
    divisors: &[usize],
    left: usize,
    parts: &mut [usize],
    visit: &mut dyn FnMut(&[usize]),
) {
    match *open {
        [] => visit(parts),
        [last] => {
            parts[last] = left;
            visit(parts);
        }
        [axis, ..] => {
            for &count in divisors.iter().take_while(|&&count| count <= left) {
                if left.is_multiple_of(count) {
                    parts[axis] = count;
                    for_each_grid(&open[1..], divisors, left / count, parts, visit);
                }
            }
        }
    }
}

/// The ranks that get no cell, and the cells on the cut faces of the largest block.
fn cost(shape: &[usize], parts: &[usize]) -> (usize, f64) {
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
    (parts.iter().product::<usize>() - busy, faces.sum())
}
