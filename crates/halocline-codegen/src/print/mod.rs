//! From the IR to source text. One expression printer serves both dialects.

pub(crate) mod c;
mod expression;
mod lanes;
mod prelude;
mod text;
