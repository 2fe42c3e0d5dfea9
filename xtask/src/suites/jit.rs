//! The compilers that `halocline-jit` is tested with.

use crate::harness::Suite;
use crate::process::which;
use crate::system::Tool;

pub fn suite() -> Suite {
    let mut suite = Suite::new("halocline-jit");
    suite.needs(Tool {
        name: "gcc and clang",
        packages: &["gcc", "clang"],
        found: || which("gcc").is_some() && which("clang").is_some(),
    });
    suite.needs(Tool {
        name: "aarch64-linux-gnu-gcc",
        // On AArch64 the system's own gcc has that name.
        packages: if cfg!(target_arch = "aarch64") {
            &[]
        } else {
            &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"]
        },
        found: || which("aarch64-linux-gnu-gcc").is_some(),
    });
    suite
}
