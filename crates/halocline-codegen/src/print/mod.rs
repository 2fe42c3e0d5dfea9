//! From the IR to source text. One expression printer serves both dialects.

pub(crate) mod c;
pub(crate) mod cuda;
mod expression;
mod lanes;
mod prelude;
mod text;
