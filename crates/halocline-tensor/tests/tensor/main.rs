//! The tensor as its users see it.

#[cfg(feature = "cuda")]
mod cuda;
mod devices;
mod host;
mod model;
mod shapes;
mod toy;
