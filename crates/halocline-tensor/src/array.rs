//! The host side of a tensor as an `ndarray` array.

use ndarray::{ArrayRef, ArrayViewD, ArrayViewMutD, Dimension};

use crate::error::expect_size;
use crate::{Element, Host, Result, SharedTensor};

impl<T: Element> SharedTensor<T> {
    /// A tensor on the host with the shape and values of any array or view, whatever its layout.
    ///
    /// ```
    /// use halocline_tensor::{Host, SharedTensor, ndarray::array};
    ///
    /// let tensor = SharedTensor::from_array(&array![[1, 2], [3, 4]].t())?;
    /// assert_eq!(tensor.read(&Host)?[..], [1, 3, 2, 4]);
    /// # Ok::<(), halocline_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// The host has no memory.
    pub fn from_array<D: Dimension>(array: &ArrayRef<T, D>) -> Result<Self> {
        let mut tensor = Self::zeros(array.shape())?;
        tensor.view_mut()?.assign(array);
        Ok(tensor)
    }

    /// [`read`](Self::read) on the host, as an array view.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn view(&self) -> Result<ArrayViewD<'_, T>> {
        let values = self.read(&Host)?;
        expect_size("the buffer", self.size(), values.len())?;
        Ok(ArrayViewD::from_shape(self.shape().dims(), values).expect("the sizes agree"))
    }

    /// [`read_write`](Self::read_write) on the host, as an array view.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn view_mut(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let shape = self.shape().clone();
        let values = self.read_write(&Host)?;
        expect_size("the buffer", shape.size(), values.len())?;
        Ok(ArrayViewMutD::from_shape(shape.dims(), values).expect("the sizes agree"))
    }
}
