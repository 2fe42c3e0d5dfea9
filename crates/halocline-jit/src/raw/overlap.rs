//! Whether strided blocks of memory share a byte.

/// The most cases to try before taking two blocks to overlap. Blocks cut from one array take few.
const EFFORT: u32 = 10_000;

/// The bytes of `counts[0] × counts[1] × counts[2]` elements, with strides in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    lowest: i128,
    /// For each axis and for the bytes of an element: a step, and the most times it is taken.
    steps: [(i128, i128); 4],
}

impl Block {
    /// Every count must be positive.
    pub fn new(first: i128, counts: [i128; 3], strides: [i128; 3], element_bytes: i128) -> Self {
        let mut block = Self {
            lowest: first,
            steps: [(1, element_bytes - 1); 4],
        };
        for axis in 0..3 {
            block.lowest += (strides[axis] * (counts[axis] - 1)).min(0);
            block.steps[axis] = (strides[axis].abs(), counts[axis] - 1);
        }
        block
    }

    fn highest(&self) -> i128 {
        self.lowest + reach(&self.steps)
    }

    /// Whether two of its own elements may share memory. Axes that interleave count as sharing.
    pub fn may_overlap_itself(&self) -> bool {
        let mut steps = self.steps;
        steps.sort_unstable();
        (0..4).any(|k| steps[k].1 > 0 && steps[k].0 <= reach(&steps[..k]))
    }

    /// True if the blocks share a byte, or if that is too costly to rule out.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.highest() < other.lowest || other.highest() < self.lowest {
            return false;
        }
        // Stepping up from our lowest byte and down from their highest must meet.
        let mut steps = [(0, 0); 8];
        steps[..4].copy_from_slice(&self.steps);
        steps[4..].copy_from_slice(&other.steps);
        steps.sort_unstable_by(|a, b| b.cmp(a));
        for k in 1..8 {
            if steps[k].0 == steps[k - 1].0 {
                steps[k].1 += std::mem::take(&mut steps[k - 1].1);
            }
        }
        may_sum_to(&steps, other.highest() - self.lowest, &mut { EFFORT })
    }
}

fn reach(steps: &[(i128, i128)]) -> i128 {
    steps.iter().map(|(step, most)| step * most).sum()
}

/// Whether `steps`, largest first, can add up to `distance`.
fn may_sum_to(steps: &[(i128, i128)], distance: i128, effort: &mut u32) -> bool {
    let Some((&(step, most), rest)) = steps.split_first().filter(|(first, _)| first.0 > 0) else {
        return distance == 0;
    };
    let fewest = ((distance - reach(rest)).max(0) + step - 1) / step;
    (fewest..=most.min(distance / step)).any(|times| {
        *effort = effort.saturating_sub(1);
        *effort == 0 || may_sum_to(rest, distance - times * step, effort)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Block;

    type Shape = (i128, [i128; 3], [i128; 3], i128);

    fn shape() -> impl Strategy<Value = Shape> {
        let three = |range: std::ops::Range<i128>| [range.clone(), range.clone(), range];
        (
            0..60i128,
            three(1..4),
            three(-40..40),
            prop_oneof![Just(1i128), Just(4), Just(8)],
        )
    }

    fn bytes((first, counts, strides, size): Shape) -> Vec<i128> {
        let mut bytes: Vec<_> = (first..first + size).collect();
        for (count, stride) in counts.into_iter().zip(strides) {
            bytes = (0..count)
                .flat_map(|i| bytes.iter().map(move |at| at + i * stride))
                .collect();
        }
        bytes
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_listing_every_byte(a in shape(), b in shape()) {
            let block = |(first, counts, strides, size): Shape| Block::new(first, counts, strides, size);
            let of_a: HashSet<_> = bytes(a).into_iter().collect();
            let shared = bytes(b).iter().any(|at| of_a.contains(at));
            prop_assert_eq!(block(a).may_overlap(&block(b)), shared);
            prop_assert!(block(a).may_overlap_itself() || of_a.len() == bytes(a).len());
        }
    }
}
