//! The multi-rank jobs of `halocline-rma`.

use crate::harness::Suite;

pub fn suite() -> Suite {
    Suite::new("halocline-rma")
}
