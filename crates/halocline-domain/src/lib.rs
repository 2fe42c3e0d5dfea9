//! Domain decomposition, halo exchange and exact collectives for `ndarray` arrays.
//!
//! ```
//! use halocline_domain::{Decomposition, Error, Reduce, launch};
//!
//! launch(|world| {
//!     let grid = Decomposition::new(&[64, 48], world.size())?;
//!     let cells: usize = grid.block(world.rank()).iter().map(|range| range.len()).product();
//!     assert_eq!(world.all_reduce_one(cells, Reduce::Sum)?, 64 * 48);
//!     Ok::<_, Error>(())
//! })?;
//! # Ok::<_, Error>(())
//! ```

mod arrays;
mod block;
mod decomposition;
mod domain;
mod error;
mod exchange;
mod launch;
mod layout;
mod sum;
mod transport;
mod walls;
mod world;

#[cfg(feature = "mpi")]
pub use mpi;
pub use ndarray;

pub use self::arrays::{Addable, Arrays};
pub use self::block::Block;
pub use self::decomposition::Decomposition;
pub use self::domain::{Domain, Ghosts};
pub use self::error::{Error, Result};
pub use self::exchange::{ExchangePlan, Halo, LocalCopy, Pending, Schedule, Stencil, Transfer};
#[cfg(feature = "mpi")]
pub use self::launch::launch_on;
pub use self::launch::{Launcher, launch, launch_threads};
pub use self::layout::{Dim, Layout};
pub use self::sum::{ExactSum, Float};
pub use self::walls::{Wall, Walls};
pub use self::world::{Reduce, Reducible, World};
