//! NumPy's `.npy` format, read and written a box at a time.
//!
//! No process needs the whole array. To save one, the root calls [`stage`], every rank calls
//! [`write_box`] on the staged file, and the root commits it.

mod dtype;
mod header;
mod pieces;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use self::dtype::{Mask, Stored};
pub(crate) use self::read::NpyReader;
pub(crate) use self::write::{create, stage, write_box, write_box_as, write_interleaved};
