//! Arrays that stay coherent between the host and CUDA devices.
//!
//! A [`SharedTensor`] knows where its copies are and which of them are current. You say where you
//! need the values and whether you will change them; it allocates and copies only when it must.
//!
//! ```
//! use halocline_tensor::{Host, SharedTensor};
//!
//! let mut tensor = SharedTensor::<f32>::new((2, 3))?;
//! assert!(tensor.read(&Host).is_err()); // nothing was written yet
//!
//! tensor.write_only(&Host)?.copy_from_slice(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
//! tensor.read_write(&Host)?[0] = 10.0;
//! assert_eq!(tensor.view()?[[1, 2]], 6.0);
//! assert_eq!(tensor.view()?.sum(), 30.0);
//! # Ok::<(), halocline_tensor::Error>(())
//! ```
//!
//! [`Host`] is one [`Device`]. The feature `cuda` adds NVIDIA GPUs, and other crates can add more.

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(all(doctest, feature = "cuda"))]
#[doc = include_str!("../README.md")]
mod readme {}

mod array;
#[cfg(doctest)]
mod borrows;
#[cfg(feature = "cuda")]
pub mod cuda;
mod device;
mod error;
mod host;
mod location;
mod region;
mod route;
mod shape;
mod tensor;
mod transfers;

pub use bytemuck;
pub use device::{Buffer, Device, Element, Route};
pub use error::{Error, Result};
pub use host::{Host, HostBuffer};
pub use ndarray;
pub use region::Region;
pub use shape::{Extent, IntoShape, Shape};
pub use tensor::SharedTensor;
pub use transfers::{Tally, Transfers};
