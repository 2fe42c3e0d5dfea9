//! The emulator through the driver's C interface. Right programs must give right values, and each
//! planted bug must show.

#![cfg(target_os = "linux")]

use cuda_emulator as _;

mod driver;
mod faults;
mod groups;
mod launches;
mod nvrtc;
mod streams;
