//! How one axis is cut into blocks.

use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cuts {
    pub len: usize,
    pub parts: usize,
    /// Where each block ends. Without it the first `len % parts` blocks have one cell more than
    /// the others, and nothing is stored for each.
    ends: Option<Arc<[usize]>>,
}

impl Cuts {
    pub(crate) fn even(len: usize, parts: usize) -> Self {
        Self {
            len,
            parts,
            ends: None,
        }
    }

    /// `None` if the total overflows.
    pub(super) fn explicit(lengths: &[usize]) -> Option<Self> {
        let mut len = 0_usize;
        let ends = lengths
            .iter()
            .map(|&length| len.checked_add(length).inspect(|&end| len = end))
            .collect::<Option<_>>()?;
        let (cuts, even) = (
            Self {
                len,
                parts: lengths.len(),
                ends: Some(ends),
            },
            Self::even(len, lengths.len()),
        );
        // One form for one split, so that equal splits compare equal.
        Some(
            if (0..cuts.parts).all(|block| cuts.range(block) == even.range(block)) {
                even
            } else {
                cuts
            },
        )
    }

    fn start(&self, block: usize) -> usize {
        match &self.ends {
            None => block * (self.len / self.parts) + block.min(self.len % self.parts),
            Some(ends) => block.checked_sub(1).map_or(0, |previous| ends[previous]),
        }
    }

    pub(crate) fn range(&self, block: usize) -> Range<usize> {
        self.start(block)..self.start(block + 1)
    }

    /// The block that holds `cell`, which is on the axis.
    pub(crate) fn owner(&self, cell: usize) -> usize {
        let (short, long_blocks) = (self.len / self.parts, self.len % self.parts);
        match &self.ends {
            Some(ends) => ends.partition_point(|&end| end <= cell),
            None if cell < long_blocks * (short + 1) => cell / (short + 1),
            None => (cell - long_blocks) / short,
        }
    }

    /// The lengths of the thinnest block and the widest.
    pub(super) fn extremes(&self) -> (usize, usize) {
        if self.ends.is_none() {
            return (self.len / self.parts, self.len.div_ceil(self.parts));
        }
        let lengths = (0..self.parts).map(|block| self.range(block).len());
        lengths.fold((usize::MAX, 0), |(thinnest, widest), len| {
            (thinnest.min(len), widest.max(len))
        })
    }

    pub(super) fn ends(&self) -> Option<&[usize]> {
        self.ends.as_deref()
    }
}
