//! Writes a `.npy` file in boxes, from any number of processes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::Pod;
use ndarray::{ArrayViewD, ArrayViewMutD, Axis};

use super::dtype::Stored;
use super::header;
use super::pieces::{self, Limits, MOST_VALUES};
use crate::formats::error::{FileError, naming};
use crate::formats::replace::Staged;

/// Stages `target` as an array of `shape`, with its header written and its values all zero.
pub(crate) fn stage<T: Stored>(target: &Path, shape: &[usize]) -> Result<Staged, FileError> {
    let values = naming(target, || header::data_bytes(T::DTYPE, shape))?;
    let header = header::encode(T::DTYPE, shape);
    let mut staged = Staged::create(target)?;
    staged.append(&header)?;
    staged.set_len(header.len() as u64 + values)?;
    Ok(staged)
}

/// Like [`stage`], for a file that gets its final name at once. It must not exist.
pub(crate) fn create<T: Stored>(path: &Path, shape: &[usize]) -> Result<(), FileError> {
    naming(path, || {
        let values = header::data_bytes(T::DTYPE, shape)?;
        let header = header::encode(T::DTYPE, shape);
        let file = File::create_new(path)?;
        file.write_all_at(&header, 0)?;
        file.set_len(header.len() as u64 + values)?;
        Ok(file.sync_all()?)
    })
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
    write_box_as::<T, T::Cell>(staged, shape, start, values, |value| value)
}

/// Like [`write_box`], for values that `convert` turns into cells on their way.
pub(crate) fn write_box_as<T: Stored, V: Copy>(
    staged: &Path,
    shape: &[usize],
    start: &[usize],
    values: ArrayViewD<'_, V>,
    convert: impl Fn(V) -> T::Cell,
) -> Result<(), FileError> {
    naming(staged, || header::data_bytes(T::DTYPE, shape))?;
    let first_value = header::encode(T::DTYPE, shape).len() as u64;
    write_interleaved(staged, first_value, (shape, 1), start, &[values], convert)
}

/// Like [`write_box`], for any C-ordered array at `offset` in a file, with `width` values at each
/// index. `components` gives the first of those, and the rest are zero.
pub(crate) fn write_interleaved<V: Copy, T: Pod>(
    path: &Path,
    offset: u64,
    (shape, width): (&[usize], usize),
    start: &[usize],
    components: &[ArrayViewD<'_, V>],
    convert: impl Fn(V) -> T,
) -> Result<(), FileError> {
    naming(path, || {
        let extent = components[0].shape();
        pieces::require_inside(shape, start, extent)?;
        if extent.contains(&0) {
            return Ok(());
        }
        let file = File::options().write(true).open(path)?;
        let limits = Limits {
            span: MOST_VALUES.div_ceil(width),
            // A gap is another writer's.
            gap: 0,
        };
        let mut cells = Vec::new();
        for piece in pieces::cut(shape, start, extent, limits) {
            cells.resize(piece.len() * width, T::zeroed());
            let mut all =
                ArrayViewMutD::from_shape([&piece.extent[..], &[width]].concat(), &mut cells)
                    .expect("a piece's cells fill its extent");
            for (mut into, values) in all.axis_iter_mut(Axis(shape.len())).zip(components) {
                let values = values.slice_each_axis(|axis| piece.range(axis));
                into.zip_mut_with(&values, |cell, &value| *cell = convert(value));
            }
            let offset = offset + (piece.first * width * size_of::<T>()) as u64;
            file.write_all_at(bytemuck::cast_slice(&cells), offset)?;
        }
        Ok(file.sync_data()?)
    })
}
