//! Fields, steps and a time-tiled loop on structured grids.

#[allow(dead_code, unused_imports, reason = "`Sim` does not call it yet")]
mod formats;
