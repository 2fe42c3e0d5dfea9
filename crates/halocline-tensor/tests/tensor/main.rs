//! The tensor as its users see it.

mod host;
mod shapes;
