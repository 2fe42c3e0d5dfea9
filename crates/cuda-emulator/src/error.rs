//! The driver's error codes.

use std::ffi::CStr;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// A `CUresult` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub i32);

macro_rules! errors {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Error {
            $(pub const $name: Self = Self($code);)*

            /// The code's name and description, each ending in a NUL.
            pub fn describe(self) -> Option<(&'static str, &'static CStr)> {
                match self {
                    Self(0) => Some(("CUDA_SUCCESS\0", c"no error")),
                    $(Self::$name => Some((concat!("CUDA_ERROR_", stringify!($name), "\0"), $text)),)*
                    _ => None,
                }
            }
        }
    };
}

errors! {
    INVALID_VALUE = 1, c"an argument is invalid";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"cuInit was not called";
    NO_DEVICE = 100, c"there is no CUDA device";
    INVALID_DEVICE = 101, c"there is no such device";
    INVALID_IMAGE = 200, c"the module is invalid";
    INVALID_CONTEXT = 201, c"no valid context is current";
    PEER_ACCESS_UNSUPPORTED = 217, c"these devices cannot reach each other";
    FILE_NOT_FOUND = 301, c"the file was not found";
    OPERATING_SYSTEM = 304, c"a call to the operating system failed";
    INVALID_HANDLE = 400, c"a handle is invalid";
    NOT_FOUND = 500, c"the name was not found";
    NOT_READY = 600, c"the work has not ended yet";
    ILLEGAL_ADDRESS = 700, c"an illegal memory access took place";
    LAUNCH_TIMEOUT = 702, c"a kernel ran past its time limit";
    PEER_ACCESS_ALREADY_ENABLED = 704, c"peer access is already enabled";
    MISALIGNED_ADDRESS = 716, c"an address was misaligned";
    LAUNCH_FAILED = 719, c"a kernel failed";
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, c"the cooperative launch has too many blocks";
    NOT_SUPPORTED = 801, c"the operation is not supported";
    UNKNOWN = 999, c"an unknown error took place";
}

impl Error {
    /// Says on standard error what a bare code cannot.
    pub fn because(self, reason: impl std::fmt::Display) -> Self {
        eprintln!("cuda-emulator: {reason}");
        self
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::OPERATING_SYSTEM.because(error)
    }
}

/// A failure of queued work. It ruins its context for good.
#[derive(Clone, Debug)]
pub struct Fault {
    pub error: Error,
    pub message: String,
}

pub fn require(condition: bool, error: Error) -> Result {
    if condition { Ok(()) } else { Err(error) }
}
