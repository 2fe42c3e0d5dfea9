//! The crate on one rank and on thread ranks.

#[path = "../common/mod.rs"]
#[allow(dead_code)]
mod common;
use common::*;
use halocline_domain::launch_threads;
proptest::proptest! {
    #![proptest_config(random::config(200))]
    #[test]
    fn exchange((grid, specs) in random::case(8)) {
        launch_threads(grid.ranks(), |world| properties::own_packing(world, &grid, &specs)).unwrap();
    }
}
#[test]
fn collectives() {
    for ranks in [1, 2, 3, 7] {
        for check in [
            collectives::integers_reduce,
            collectives::floats_reduce,
            collectives::values_move,
            collectives::ranks_agree,
            collectives::groups_split,
        ] {
            launch_threads(ranks, check).unwrap();
        }
    }
}
