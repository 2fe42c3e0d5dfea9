//! What a tensor asks of a place that can hold its values.

use std::any::Any;
use std::fmt::Display;

use crate::{Region, Result};

/// A type that tensors can hold: plain data, for which any bytes are a valid value.
pub trait Element: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Element for T {}

/// A handle to a place with memory of its own. Equal handles mean the same place.
///
/// Implement this and [`Buffer`] to keep tensors on a new kind of device. Neither trait is `unsafe`:
/// a wrong implementation gives wrong values, never undefined behaviour.
///
/// ```
/// use halocline_tensor::{Buffer, Device, Element, Host, Region, Result, SharedTensor};
///
/// #[derive(Clone, PartialEq)]
/// struct Attic;
/// struct Trunk<T>(Vec<T>);
///
/// impl std::fmt::Display for Attic {
///     fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
///         f.write_str("the attic")
///     }
/// }
///
/// impl Device for Attic {
///     type Buffer<T: Element> = Trunk<T>;
///
///     fn allocate<T: Element>(&self, len: usize) -> Result<Trunk<T>> {
///         Ok(Trunk(vec![T::zeroed(); len]))
///     }
/// }
///
/// impl<T: Element> Buffer<T> for Trunk<T> {
///     fn upload(&mut self, region: &Region, from: &[T]) -> Result<()> {
///         region.check(self.0.len(), from.len())?;
///         region.runs().flatten().zip(from).for_each(|(i, value)| self.0[i] = *value);
///         Ok(())
///     }
///
///     fn download(&self, region: &Region, to: &mut [T]) -> Result<()> {
///         region.check(self.0.len(), to.len())?;
///         region.runs().flatten().zip(to).for_each(|(i, value)| *value = self.0[i]);
///         Ok(())
///     }
///
///     fn fill(&mut self, value: T) -> Result<()> {
///         self.0.fill(value);
///         Ok(())
///     }
/// }
///
/// let mut tensor = SharedTensor::from_slice(3, &[1, 2, 3])?;
/// tensor.read_write(&Attic)?.0.reverse();
/// assert_eq!(tensor.read(&Host)?[..], [3, 2, 1]);
/// assert_eq!(tensor.transfers().count(), 2);
/// # Ok::<(), halocline_tensor::Error>(())
/// ```
pub trait Device: Clone + PartialEq + Display + Send + Sync + 'static {
    /// This device's memory, as [`SharedTensor::read`](crate::SharedTensor::read) lends it.
    type Buffer<T: Element>: Buffer<T>;

    /// Allocates `len` elements, all of whose bytes are zero.
    ///
    /// # Errors
    /// [`Error::out_of_memory`](crate::Error::out_of_memory), or
    /// [`Error::device`](crate::Error::device) for any other failure.
    fn allocate<T: Element>(&self, len: usize) -> Result<Self::Buffer<T>>;
}

/// Memory on one [`Device`].
///
/// Work may still be under way when a method returns, provided that it no longer uses the host
/// slice and that later calls see its result.
///
/// # Errors
/// Each method fails if the sizes do not fit ([`Region::check`] tests that), or if the device does.
/// A write that fails must change nothing, or else return
/// [`Error::Interrupted`](crate::Error::Interrupted).
pub trait Buffer<T: Element>: Any + Send + Sync {
    /// Copies packed values from the host into `region`.
    fn upload(&mut self, region: &Region, from: &[T]) -> Result<()>;

    /// Copies `region` to the host, packed.
    fn download(&self, region: &Region, to: &mut [T]) -> Result<()>;

    /// Sets every element to `value`.
    fn fill(&mut self, value: T) -> Result<()>;

    /// Copies all of another device's buffer into this one, if this side knows a direct route.
    /// Downcast `source` to the buffer types that you know.
    fn copy_from(&mut self, source: &dyn Any) -> Result<Route> {
        let _ = source;
        Ok(Route::Unknown)
    }

    /// Copies all of this buffer into another device's, if this side knows a direct route.
    fn copy_to(&self, target: &mut dyn Any) -> Result<Route> {
        let _ = target;
        Ok(Route::Unknown)
    }
}

/// The answer to a request for a direct copy between two devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Route {
    /// The values were copied.
    Taken,
    /// This side knows no direct route, and did nothing.
    Unknown,
}
