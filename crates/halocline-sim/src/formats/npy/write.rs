//! Writes a `.npy` file in boxes, from any number of processes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::Zeroable;
use ndarray::{ArrayViewD, ArrayViewMutD};

use super::dtype::Stored;
use super::header;
use super::pieces::{self, Limits, MOST_VALUES};
use crate::formats::error::{FileError, naming};
use crate::formats::replace::Staged;

/// A write must not span a gap, which is another writer's.
const LIMITS: Limits = Limits {
    span: MOST_VALUES,
    gap: 0,
};

/// Stages `target` as an array of `shape`, with its header written and its values all zero.
pub(crate) fn stage<T: Stored>(target: &Path, shape: &[usize]) -> Result<Staged, FileError> {
    let values = naming(target, || header::data_bytes(T::DTYPE, shape))?;
    let header = header::encode(T::DTYPE, shape);
    let mut staged = Staged::create(target)?;
    staged.append(&header)?;
    staged.set_len(header.len() as u64 + values)?;
    Ok(staged)
}

/// Writes `values` at `start` into the file that [`stage`] made for the same `T` and `shape`.
///
/// It returns once they are on the disk, so a full disk shows here and not after the commit.
pub(crate) fn write_box<T: Stored>(
    staged: &Path,
    shape: &[usize],
    start: &[usize],
    values: ArrayViewD<'_, T::Cell>,
) -> Result<(), FileError> {
    naming(staged, || {
        header::data_bytes(T::DTYPE, shape)?;
        pieces::require_inside(shape, start, values.shape())?;
        if values.is_empty() {
            return Ok(());
        }
        let file = File::options().write(true).open(staged)?;
        let first_value = header::encode(T::DTYPE, shape).len() as u64;
        let mut cells = Vec::new();
        for piece in pieces::cut(shape, start, values.shape(), LIMITS) {
            cells.resize(piece.len(), T::Cell::zeroed());
            ArrayViewMutD::from_shape(piece.extent.as_slice(), &mut cells)
                .expect("a piece's cells fill its extent")
                .assign(&values.slice_each_axis(|axis| piece.range(axis)));
            let offset = first_value + (piece.first * size_of::<T::Cell>()) as u64;
            file.write_all_at(bytemuck::cast_slice(&cells), offset)?;
        }
        Ok(file.sync_data()?)
    })
}
