//! Reductions over the owned entries of a distributed array. No split changes their results.

use ndarray::{Array, ArrayRef, ArrayView, Axis, Dimension, RemoveAxis, Zip};

use super::Domain;
use crate::{Block, Error, ExactSum, Float, Layout, Reduce, Reducible, Result};

/// The owned entries, or none where they are copies of another rank's.
fn counted<'a, T, D: Dimension>(
    block: &Block,
    array: &'a ArrayRef<T, D>,
) -> Result<Option<ArrayView<'a, T, D>>> {
    Ok(Some(block.view(array)?).filter(|_| block.is_first_copy()))
}

impl Domain {
    /// Reduces all entries of the whole array, each counted once and no ghost. Collective.
    ///
    /// # Errors
    ///
    /// On all ranks: if their arguments differ, an array does not fit `layout`, or `how` is not
    /// defined for `T`.
    pub fn reduce<T: Reducible, D: Dimension>(
        &self,
        layout: &Layout,
        array: &ArrayRef<T, D>,
        how: Reduce,
    ) -> Result<T> {
        let ours = self.begin::<T, _>(format_args!("a {how:?}"), layout, |block| {
            counted(&block, array)
        })?;
        T::reduce_all(
            &self.world,
            ours.map_or(ndarray::aview1(&[]).into_dyn(), ArrayView::into_dyn),
            how,
        )
    }

    /// Reduces the whole array along its own axis `axis`. Each rank gets the results for the entries
    /// that it owns on the other axes, with no halo. Collective.
    ///
    /// # Errors
    ///
    /// As for [`Self::reduce`], and if the array has no such axis.
    pub fn reduce_axis<T: Reducible, D: RemoveAxis>(
        &self,
        layout: &Layout,
        array: &ArrayRef<T, D>,
        axis: usize,
        how: Reduce,
    ) -> Result<Array<T, D::Smaller>> {
        let (on, ours) = self.begin::<T, _>(
            format_args!("a {how:?} along axis {axis}"),
            layout,
            |block| {
                let line = block
                    .lines()
                    .get(axis)
                    .ok_or_else(|| Error::array(layout.name(), format!("it has no axis {axis}")))?;
                Ok((line.axis, block.view(array)?))
            },
        )?;
        let ranks = on.map_or_else(|| Ok(self.world.alone()), |on| self.along(on))?;
        let shape = ours.raw_dim().remove_axis(Axis(axis));
        let results = T::reduce_lanes(&ranks, ours.into_dyn(), Axis(axis), how)?;
        Ok(Array::from_shape_vec(shape, results).expect("there is one result for each lane"))
    }

    /// The dot product of two whole arrays of one layout: exact, and rounded once. Collective.
    ///
    /// # Errors
    ///
    /// On all ranks: if their arguments differ, or an array does not fit `layout`.
    pub fn dot<T: Float, D: Dimension>(
        &self,
        layout: &Layout,
        a: &ArrayRef<T, D>,
        b: &ArrayRef<T, D>,
    ) -> Result<T> {
        let ours = self.begin::<T, _>(format_args!("a dot product"), layout, |block| {
            Ok(counted(&block, a)?.zip(counted(&block, b)?))
        })?;
        let mut sum = [ExactSum::new()];
        if let Some((a, b)) = ours {
            Zip::from(a.rows())
                .and(b.rows())
                .for_each(|a, b| match (a.as_slice(), b.as_slice()) {
                    (Some(a), Some(b)) => sum[0].add_products(a, b),
                    _ => a
                        .iter()
                        .zip(b)
                        .for_each(|(&a, &b)| sum[0].add_product(a, b)),
                });
        }
        self.world
            .all_reduce_exact(&mut sum, &mut [], &mut [])
            .map(|()| sum[0].rounded())
    }
}
