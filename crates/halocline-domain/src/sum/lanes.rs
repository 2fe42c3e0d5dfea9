//! Many exact sums at once, each only as wide as the values of all ranks need.

use super::float::{Float, Parts, parts};
use super::limbs::{self, SPECIALS};
use crate::transport::Combine;
use crate::{Result, World};

pub(crate) struct Lanes {
    /// For each lane, its counts of specials and its limbs.
    words: Vec<i64>,
    width: usize,
    /// The exponent of the lowest bit.
    base: i32,
    pending: u32,
}

impl Lanes {
    /// Collective. `values` are all that this rank will add.
    pub(crate) fn new<T: Float>(
        world: &World,
        lanes: usize,
        values: impl Iterator<Item = T>,
    ) -> Result<Self> {
        let mut range = [i64::from(i32::MAX); 2];
        for value in values {
            if let Parts::Finite { mantissa, exponent } = parts(value)
                && mantissa != 0
            {
                range = [
                    range[0].min(exponent.into()),
                    range[1].min((-exponent).into()),
                ];
            }
        }
        world.transport().all_reduce(&mut range, Combine::Min)?;
        let (least, greatest) = (range[0], -range[1]);
        // Three limbs for the greatest value, and one for carries.
        let width = SPECIALS
            + if least > greatest {
                0
            } else {
                (greatest - least) as usize / 32 + 4
            };
        Ok(Self {
            words: vec![0; lanes * width],
            width,
            base: least as i32,
            pending: 0,
        })
    }

    pub(crate) fn add<T: Float>(&mut self, lane: usize, value: T) {
        let words = &mut self.words[lane * self.width..][..self.width];
        match parts(value) {
            Parts::Special(which) => words[which] += 1,
            Parts::Finite { mantissa: 0, .. } => {}
            Parts::Finite { mantissa, exponent } => limbs::add(
                &mut words[SPECIALS..],
                mantissa,
                (exponent - self.base) as usize,
            ),
        }
        self.pending += 1;
        if self.pending == super::CARRY_AFTER {
            self.carry();
        }
    }

    fn carry(&mut self) {
        self.words
            .chunks_mut(self.width)
            .for_each(|words| limbs::carry(&mut words[SPECIALS..]));
        self.pending = 0;
    }

    /// Collective. Adds each lane over the ranks, and rounds it into `sums`.
    pub(crate) fn finish<T: Float>(mut self, world: &World, sums: &mut [T]) -> Result<()> {
        self.carry();
        world
            .transport()
            .all_reduce(&mut self.words, Combine::Sum)?;
        for (sum, words) in sums.iter_mut().zip(self.words.chunks_mut(self.width)) {
            *sum = limbs::round(words, self.base);
        }
        Ok(())
    }
}
