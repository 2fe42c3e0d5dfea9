//! The crate on MPI ranks.

#[path = "../common/mod.rs"]
#[allow(dead_code)]
mod common;
use common::*;
fn main() -> halocline_domain::Result<()> {
    halocline_domain::launch(|world| {
        assert_eq!(
            Ok(world.size().to_string()),
            std::env::var("EXPECTED_RANKS")
        );
        for check in [
            collectives::integers_reduce,
            collectives::floats_reduce,
            collectives::values_move,
            collectives::ranks_agree,
            collectives::groups_split,
        ] {
            check(world)?;
        }
        let grid = oracle::Grid::even(&[7, 5], &[world.size(), 1], &[true, true]);
        let spec = oracle::Spec::new([oracle::On::Cells(0), oracle::On::Faces(1)], 3);
        properties::own_packing(world, &grid, &[spec.clone(), spec])
    })
}
