//! What a plan is to exchange of one array.

use std::fmt;

use ndarray::{ArrayRef, Dimension};

use crate::{Block, Error, Layout, Result};

/// One array's part in an exchange. By default that is its whole halo, corners included.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Halo {
    pub(super) layout: Layout,
    pub(super) element_size: usize,
    widths: Option<Vec<[usize; 2]>>,
    pub(super) corners: bool,
    /// The shape of this rank's array, if the plan is to check it.
    pub(super) shape: Option<Vec<usize>>,
}

impl Halo {
    /// The halo of an array of `T`.
    pub fn new<T: bytemuck::Pod>(layout: &Layout) -> Self {
        Self::with_element_size(layout, size_of::<T>())
    }

    /// The halo of `array`. If its shape is wrong on any rank, making the plan fails on all.
    pub fn of<T: bytemuck::Pod, D: Dimension>(layout: &Layout, array: &ArrayRef<T, D>) -> Self {
        Self {
            shape: Some(array.shape().to_vec()),
            ..Self::new::<T>(layout)
        }
    }

    /// The halo of an array whose elements take `bytes` each.
    pub fn with_element_size(layout: &Layout, bytes: usize) -> Self {
        Self {
            layout: layout.clone(),
            element_size: bytes,
            widths: None,
            corners: true,
            shape: None,
        }
    }

    /// Fills only this many ghost entries on the low and the high side of each axis of the array.
    /// They may be wider than a neighbour's block or the whole axis, but not than the layout's halo.
    pub fn widths(mut self, widths: impl IntoIterator<Item = [usize; 2]>) -> Self {
        self.widths = Some(widths.into_iter().collect());
        self
    }

    /// Whether to fill edges and corners, which a box stencil reads. A star stencil reads only the
    /// ghost entries that lie beyond the owned ones along one axis, and needs fewer messages.
    pub fn corners(mut self, corners: bool) -> Self {
        self.corners = corners;
        self
    }

    /// The widths to exchange, checked against the allocation.
    pub(super) fn widths_in(&self, block: &Block) -> Result<Vec<[usize; 2]>> {
        let fail = |problem| Err(Error::array(block.name(), problem));
        let allocated: Vec<[usize; 2]> = block.lines().iter().map(|line| line.halo).collect();
        let Some(widths) = &self.widths else {
            return Ok(allocated);
        };
        if widths.len() != allocated.len() {
            return fail(format!(
                "it has {} axes, but widths were given for {}",
                allocated.len(),
                widths.len()
            ));
        }
        for (axis, ([low, high], [has_low, has_high])) in widths.iter().zip(&allocated).enumerate()
        {
            if low > has_low || high > has_high {
                return fail(format!(
                    "cannot exchange widths {low}+{high} on its axis {axis}, where the halo is {has_low}+{has_high}"
                ));
            }
        }
        Ok(widths.clone())
    }
}

/// One line with all that the ranks must agree on.
impl fmt::Display for Halo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stencil = if self.corners { "box" } else { "star" };
        write!(
            f,
            "{}, {} bytes an element, {stencil}",
            self.layout, self.element_size
        )?;
        self.widths
            .as_ref()
            .map_or(Ok(()), |widths| write!(f, " of widths {widths:?}"))
    }
}
