//! The multi-rank jobs of `halocline-domain`.

use crate::harness::Suite;

pub fn suite() -> Suite {
    Suite::new("halocline-domain")
}
