//! Fields, steps and a time-tiled loop on structured grids.
