//! All-reduce, with results that do not depend on the order in which ranks are combined.
//!
//! Every element travels as a signed 64-bit word, through a map that keeps its order. That gives
//! floats a total order, and keeps clear of the reductions on unsigned and narrow integers that
//! MPI libraries have got wrong.

use super::World;
use crate::sum::{self, ExactSum, Float};
use crate::transport::Combine;
use crate::{Error, Result};

/// How values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduce {
    /// The sum. Integers wrap. Floats are added exactly and rounded once. Not for `bool`.
    Sum,
    /// The least. For floats, −0 is less than +0, and any NaN makes the result NaN.
    Min,
    /// The greatest. For floats, +0 is greater than −0, and any NaN makes the result NaN.
    Max,
    /// Bitwise or logical and. Not for floats.
    And,
    /// Bitwise or logical or. Not for floats.
    Or,
}

mod sealed {
    pub trait Element: Copy {
        fn supports(how: super::Reduce) -> bool;
        /// For `Max` and `Or` the word is inverted, so that `Min` and `And` can combine it.
        fn to_word(self, how: super::Reduce) -> i64;
        fn from_word(word: i64, how: super::Reduce) -> Self;
        fn sum(world: &super::World, values: &mut [Self]) -> crate::Result<()> {
            world.reduce_words(values, super::Reduce::Sum)
        }
    }
}
use sealed::Element;

/// A type that ranks can reduce: `bool`, `f32`, `f64`, and the integers of up to 64 bits.
pub trait Reducible: Element {}
impl<T: Element> Reducible for T {}

/// All ones for the reductions that travel inverted.
fn inversion(how: Reduce) -> i64 {
    -i64::from(matches!(how, Reduce::Max | Reduce::Or))
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Element for $int {
            fn supports(_: Reduce) -> bool {
                true
            }

            fn to_word(self, how: Reduce) -> i64 {
                self as i64 ^ mask(<$int>::MIN == 0, how)
            }

            fn from_word(word: i64, how: Reduce) -> Self {
                (word ^ mask(<$int>::MIN == 0, how)) as Self
            }
        }
    )*};
}
integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

/// Flipping the top bit makes signed comparison order unsigned values.
fn mask(unsigned: bool, how: Reduce) -> i64 {
    let flip = unsigned && matches!(how, Reduce::Min | Reduce::Max);
    inversion(how) ^ if flip { i64::MIN } else { 0 }
}

impl Element for bool {
    fn supports(how: Reduce) -> bool {
        how != Reduce::Sum
    }

    fn to_word(self, how: Reduce) -> i64 {
        i64::from(self) ^ inversion(how)
    }

    fn from_word(word: i64, how: Reduce) -> Self {
        word ^ inversion(how) != 0
    }
}

macro_rules! floats {
    ($($float:ty, $signed:ty);*) => {$(
        impl Element for $float {
            fn supports(how: Reduce) -> bool {
                !matches!(how, Reduce::And | Reduce::Or)
            }

            // NaN takes the least word, which wins every `Min`.
            fn to_word(self, how: Reduce) -> i64 {
                let bits = self.to_bits() as $signed;
                let ordered = if bits < 0 { bits ^ <$signed>::MAX } else { bits };
                if self.is_nan() { i64::MIN } else { i64::from(ordered) ^ inversion(how) }
            }

            fn from_word(word: i64, how: Reduce) -> Self {
                let ordered = (word ^ inversion(how)) as $signed;
                let bits = if ordered < 0 { ordered ^ <$signed>::MAX } else { ordered };
                if word == i64::MIN { Self::NAN } else { Self::from_bits(bits as _) }
            }

            fn sum(world: &World, values: &mut [Self]) -> Result<()> {
                world.sum_floats(values)
            }
        }
    )*};
}
floats!(f32, i32; f64, i64);

pub(crate) fn check_supported<T: Reducible>(how: Reduce) -> Result<()> {
    if T::supports(how) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "the reduction `{how:?}` is not defined for `{}`",
        std::any::type_name::<T>()
    )))
}

impl World {
    /// Replaces each of `values` with its reduction over all ranks. Collective.
    pub fn all_reduce<T: Reducible>(&self, values: &mut [T], how: Reduce) -> Result<()> {
        check_supported::<T>(how)?;
        match how {
            Reduce::Sum => T::sum(self, values),
            _ => self.reduce_words(values, how),
        }
    }

    /// The reduction of one value from each rank. Collective.
    pub fn all_reduce_one<T: Reducible>(&self, value: T, how: Reduce) -> Result<T> {
        let mut values = [value];
        self.all_reduce(&mut values, how).map(|()| values[0])
    }

    /// Merges each of `sums` over all ranks, and reduces `minima` and `maxima` as
    /// [`Reduce::Min`] and [`Reduce::Max`] do, all in one all-reduce. Collective.
    pub fn all_reduce_exact(
        &self,
        sums: &mut [ExactSum],
        minima: &mut [f64],
        maxima: &mut [f64],
    ) -> Result<()> {
        let ordered = |values: &[f64], how| {
            values
                .iter()
                .map(|value| value.to_word(how))
                .collect::<Vec<_>>()
        };
        let mut words = Vec::new();
        if self.size() > 1 {
            sums.iter_mut()
                .for_each(|sum| words.extend_from_slice(sum.words()));
        }
        let added = words.len();
        words.extend(ordered(minima, Reduce::Min));
        words.extend(ordered(maxima, Reduce::Max));
        let how = match added {
            0 => Combine::Min,
            _ if added == words.len() => Combine::Sum,
            _ => Combine::SumThenMin(added),
        };
        self.transport().all_reduce(&mut words, how)?;
        for (sum, words) in sums.iter_mut().zip(words[..added].chunks(sum::WORDS)) {
            sum.set_words(words);
        }
        let (least, greatest) = words[added..].split_at(minima.len());
        minima
            .iter_mut()
            .zip(least)
            .for_each(|(value, &word)| *value = f64::from_word(word, Reduce::Min));
        maxima
            .iter_mut()
            .zip(greatest)
            .for_each(|(value, &word)| *value = f64::from_word(word, Reduce::Max));
        Ok(())
    }

    fn reduce_words<T: Element>(&self, values: &mut [T], how: Reduce) -> Result<()> {
        let combine = match how {
            Reduce::Sum => Combine::Sum,
            Reduce::Min | Reduce::Max => Combine::Min,
            Reduce::And | Reduce::Or => Combine::And,
        };
        let (mut few, mut many) = ([0; 16], Vec::new());
        let words = few.get_mut(..values.len()).unwrap_or_else(|| {
            many.resize(values.len(), 0);
            &mut many
        });
        words
            .iter_mut()
            .zip(&*values)
            .for_each(|(word, value)| *word = value.to_word(how));
        self.transport().all_reduce(words, combine)?;
        values
            .iter_mut()
            .zip(&*words)
            .for_each(|(value, &word)| *value = T::from_word(word, how));
        Ok(())
    }

    fn sum_floats<T: Float>(&self, values: &mut [T]) -> Result<()> {
        // A piece at a time, since an exact sum takes several words.
        values.chunks_mut(1 << 14).try_for_each(|piece| {
            let mut sums = sum::Lanes::new(self, piece.len(), piece.iter().copied())?;
            piece
                .iter()
                .enumerate()
                .for_each(|(lane, &value)| sums.add(lane, value));
            sums.finish(self, piece)
        })
    }
}
