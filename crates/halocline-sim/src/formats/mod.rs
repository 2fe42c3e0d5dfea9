//! The files that fields are read from and saved to. Nothing here knows of ranks or of a `Sim`.

pub(crate) mod checkpoint;
mod error;
pub(crate) mod npy;
pub(crate) mod png;
mod replace;
pub(crate) mod vtk;

pub(crate) use error::FileError;
pub(crate) use replace::Staged;
