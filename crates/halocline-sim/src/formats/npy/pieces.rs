//! Cuts a box of a stored array into pieces that each take one read or write.

use ndarray::{AxisDescription, Dimension, Slice};

use crate::formats::error::Cause;

/// The most values that a piece may span, which bounds every buffer: 4 MiB of `f64`.
pub(super) const MOST_VALUES: usize = 1 << 19;

/// How much of the file one piece may cover, in values.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// From its first value to its last.
    pub span: usize,
    /// The longest stretch within it that is not part of the box.
    pub gap: usize,
}

/// Fails unless the box of `extent` at `start` lies inside `shape`.
pub(super) fn require_inside(
    shape: &[usize],
    start: &[usize],
    extent: &[usize],
) -> Result<(), Cause> {
    let fits =
        |axis: usize| start[axis] <= shape[axis] && extent[axis] <= shape[axis] - start[axis];
    if start.len() == shape.len() && extent.len() == shape.len() && (0..shape.len()).all(fits) {
        return Ok(());
    }
    Err(Cause::Outside {
        start: start.to_vec(),
        extent: extent.to_vec(),
        shape: shape.to_vec(),
    })
}

/// A part of a box.
#[derive(Debug)]
pub(super) struct Piece {
    /// Its lowest index within the box.
    pub corner: Vec<usize>,
    pub extent: Vec<usize>,
    /// The position of its first value in the stored array.
    pub first: usize,
    /// Those of the stored array.
    strides: Vec<usize>,
}

impl Piece {
    /// The values it holds.
    pub(super) fn len(&self) -> usize {
        self.extent.iter().product()
    }

    /// The values from its first to its last, gaps included.
    pub(super) fn span(&self) -> usize {
        1 + dot(self.extent.iter().map(|extent| extent - 1), &self.strides)
    }

    /// Its range along one axis of the box, for `slice_each_axis`.
    pub(super) fn range(&self, along: AxisDescription) -> Slice {
        let axis = along.axis.index();
        Slice::from(self.corner[axis]..self.corner[axis] + self.extent[axis])
    }

    /// Moves its values, of `size` bytes each, from their places in the span to the span's front.
    pub(super) fn close_gaps(&self, span: &mut [u8], size: usize) {
        if let Some((&row, outer)) = self.extent.split_last()
            && self.len() < self.span()
        {
            for (number, index) in ndarray::indices(outer).into_iter().enumerate() {
                let from = dot(index.slice().iter().copied(), &self.strides);
                span.copy_within(from * size..(from + row) * size, number * row * size);
            }
        }
    }

    /// The index within the box of the piece's value number `position`.
    pub(super) fn index_of(&self, mut position: usize) -> Vec<usize> {
        let mut index = self.corner.clone();
        for (index, extent) in index.iter_mut().zip(&self.extent).rev() {
            *index += position % extent;
            position /= extent;
        }
        index
    }
}

fn dot(index: impl Iterator<Item = usize>, strides: &[usize]) -> usize {
    index
        .zip(strides)
        .map(|(index, stride)| index * stride)
        .sum()
}

/// The pieces, in file order, of the box of `extent` at `start` inside a C-ordered `shape`.
pub(super) fn cut(
    shape: &[usize],
    start: &[usize],
    extent: &[usize],
    limits: Limits,
) -> impl Iterator<Item = Piece> {
    let axes = 0..shape.len();
    let strides: Vec<usize> =
        (axes.clone().map(|axis| shape[axis + 1..].iter().product())).collect();

    // Grow a piece from the contiguous axis outwards, until a limit stops it.
    let mut full = vec![1; shape.len()];
    let mut span = 1;
    for axis in axes.clone().rev().filter(|_| !extent.contains(&0)) {
        if strides[axis] - span <= limits.gap {
            full[axis] = extent[axis].min(1 + (limits.span - span) / strides[axis]);
        }
        span += (full[axis] - 1) * strides[axis];
        if full[axis] < extent[axis] {
            break;
        }
    }

    let counts: Vec<usize> = axes.clone().map(|a| extent[a].div_ceil(full[a])).collect();
    ndarray::indices(counts).into_iter().map(move |number| {
        let corner: Vec<usize> = axes.clone().map(|a| number[a] * full[a]).collect();
        Piece {
            extent: axes
                .clone()
                .map(|a| full[a].min(extent[a] - corner[a]))
                .collect(),
            first: dot(axes.clone().map(|a| start[a] + corner[a]), &strides),
            strides: strides.clone(),
            corner,
        }
    })
}
