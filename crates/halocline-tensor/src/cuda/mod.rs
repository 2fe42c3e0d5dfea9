//! NVIDIA GPUs as devices, through [`cust`].
//!
//! A borrow ends when work is queued, not when it is done. So each buffer remembers the work that
//! uses it, and other streams, the host and `Drop` wait for that work by themselves.
//!
//! ```
//! use halocline_tensor::{Host, SharedTensor, cuda::Cuda};
//!
//! let gpu = Cuda::new(0)?;
//! let mut tensor = SharedTensor::<f64>::new((64, 64))?;
//! tensor.fill(&gpu, 1.5)?;
//!
//! let mut column = [0.0; 64];
//! tensor.read_region(&[0..64, 0..1], &mut column)?;
//! assert_eq!(column, [1.5; 64]);
//! assert_eq!(tensor.transfers().bytes(), 64 * 8);
//! assert!(!tensor.is_current(&Host));
//! # Ok::<(), halocline_tensor::Error>(())
//! ```
//!
//! [`Stream::submit`] passes buffers to your own kernels.

mod buffer;
mod card;
mod copy;
mod device;
mod driver;
mod fence;
mod fill;
mod pinned;
mod staging;
mod stream;

pub use buffer::CudaBuffer;
pub use cust;
pub use device::Cuda;
pub use driver::check;
pub use pinned::PinnedBuffer;
pub use stream::{Stream, Work};
