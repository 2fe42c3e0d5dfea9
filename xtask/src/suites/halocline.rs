//! The multi-rank jobs of `halocline`.

use crate::harness::Suite;

pub fn suite() -> Suite {
    Suite::new("halocline")
}
