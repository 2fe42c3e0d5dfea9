//! Reads a box of a `.npy` file into a field's element type.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::Zeroable;
use ndarray::{ArrayViewD, ArrayViewMutD};

use super::dtype::Stored;
use super::header::Header;
use super::pieces::{self, Limits, MOST_VALUES, Piece};
use crate::formats::error::{Cause, FileError, naming, require_regular};

/// Rows closer than a page are read in one call, gap and all: the system reads whole pages anyway.
const GAP_BYTES: usize = 4096;

/// An open `.npy` file whose header is sound and whose values are all there.
#[derive(Debug)]
pub(crate) struct NpyReader {
    path: PathBuf,
    file: File,
    header: Header,
    pub(super) limits: Limits,
}

impl NpyReader {
    /// Opens the file and reads only its header.
    pub(crate) fn open(path: &Path) -> Result<Self, FileError> {
        naming(path, || {
            // Checked first, because opening a pipe would wait for a writer.
            require_regular(&fs::metadata(path)?)?;
            let file = File::open(path)?;
            let header = Header::read(&file, file.metadata()?.len())?;
            let limits = Limits {
                span: MOST_VALUES,
                gap: GAP_BYTES / header.dtype.size(),
            };
            Ok(Self {
                path: path.to_owned(),
                file,
                header,
                limits,
            })
        })
    }

    /// The array's shape as NumPy shows it, whatever its order in the file.
    pub(crate) fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// Whether the file's element type is the one that `T` is saved as.
    pub(crate) fn holds<T: Stored>(&self) -> bool {
        self.header.dtype == T::DTYPE
    }

    /// Fills `out` from the box of its shape at `start`.
    ///
    /// After an error `out` may be partly filled. [`check_box`](Self::check_box) finds values that
    /// do not fit before anything is overwritten.
    pub(crate) fn read_box<T: Stored>(
        &self,
        start: &[usize],
        out: ArrayViewMutD<'_, T::Cell>,
    ) -> Result<(), FileError> {
        naming(&self.path, || {
            let extent = out.shape().to_vec();
            pieces::require_inside(self.shape(), start, &extent)?;
            let mut out = if self.header.fortran {
                out.reversed_axes()
            } else {
                out
            };
            self.scan::<T>(start, &extent, &mut |piece, cells| {
                let cells = ArrayViewD::from_shape(piece.extent.as_slice(), cells);
                out.slice_each_axis_mut(|axis| piece.range(axis))
                    .assign(&cells.expect("a piece's cells fill its extent"));
            })
        })
    }

    /// Fails if a value in the box does not fit `T`. Reads nothing if the file's type always fits.
    pub(crate) fn check_box<T: Stored>(
        &self,
        start: &[usize],
        extent: &[usize],
    ) -> Result<(), FileError> {
        naming(&self.path, || {
            pieces::require_inside(self.shape(), start, extent)?;
            if self.header.dtype.always_fits::<T>() {
                return Ok(());
            }
            self.scan::<T>(start, extent, &mut |_, _| ())
        })
    }

    /// Hands each piece of the box to `sink`, converted, with its axes in the file's order.
    fn scan<T: Stored>(
        &self,
        start: &[usize],
        extent: &[usize],
        sink: &mut dyn FnMut(&Piece, &[T::Cell]),
    ) -> Result<(), Cause> {
        let [shape, corner, extent] = [self.shape(), start, extent].map(|axes| self.reorder(axes));
        let (mut bytes, mut cells) = (Vec::new(), Vec::new());
        for piece in pieces::cut(&shape, &corner, &extent, self.limits) {
            let values = self.fetch(&piece, &mut bytes)?;
            cells.resize(piece.len(), T::Cell::zeroed());
            if let Err((position, value)) = self.header.dtype.convert::<T>(values, &mut cells) {
                let in_box = self.reorder(&piece.index_of(position));
                return Err(Cause::DoesNotFit {
                    value: value.to_string(),
                    index: in_box
                        .iter()
                        .zip(start)
                        .map(|(i, start)| i + start)
                        .collect(),
                    target: T::NAME,
                });
            }
            sink(&piece, &cells);
        }
        Ok(())
    }

    /// Reads the piece's values, with no gaps between them and in this machine's byte order.
    fn fetch<'a>(&self, piece: &Piece, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Cause> {
        let size = self.header.dtype.size();
        buffer.resize(piece.span() * size, 0);
        let offset = self.header.offset + (piece.first * size) as u64;
        self.file.read_exact_at(buffer, offset)?;
        piece.close_gaps(buffer, size);
        let values = &mut buffer[..piece.len() * size];
        if self.header.swapped {
            values.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(values)
    }

    /// From NumPy's order of axes to the file's, or back.
    fn reorder(&self, axes: &[usize]) -> Vec<usize> {
        let mut axes = axes.to_vec();
        if self.header.fortran {
            axes.reverse();
        }
        axes
    }
}
