//! The kernels of these tests are real CUDA C++: NVIDIA's own compiler takes them.

use std::ffi::{CString, c_char, c_void};
use std::io::Write;
use std::{env, ptr};

use libloading::Library;

use crate::driver::{FAULTY, GROUPS, PLAIN};

type Program = *mut c_void;
type Text = *const c_char;
type Create = unsafe extern "C" fn(&mut Program, Text, Text, i32, *const Text, *const Text) -> i32;
type Compile = unsafe extern "C" fn(Program, i32, *const Text) -> i32;
type LogSize = unsafe extern "C" fn(Program, &mut usize) -> i32;
type Log = unsafe extern "C" fn(Program, *mut u8) -> i32;

#[test]
fn nvrtc_compiles_every_test_kernel() -> Result<(), libloading::Error> {
    let Ok(root) = env::var("HALOCLINE_NVRTC") else {
        let notice = "NOT RUN: this test needs NVRTC, which `cargo xtask test` provides";
        assert!(env::var_os("CI").is_none(), "{notice}");
        // Unlike `eprintln!`, this gets past the test harness.
        let _ = writeln!(std::io::stderr(), "{notice}");
        return Ok(());
    };
    let options = format!("-arch=sm_90\n-std=c++17\n-I{root}/include\n-I{root}/include/cccl");
    let options: Vec<_> = options
        .lines()
        .map(|it| CString::new(it).unwrap())
        .collect();
    let options: Vec<_> = options.iter().map(|it| it.as_ptr()).collect();
    let source = CString::new([PLAIN, FAULTY, GROUPS].concat()).unwrap();
    let (mut program, mut log_size) = (ptr::null_mut(), 0);

    // SAFETY: these are NVRTC's signatures, and the log gets the room that it asks for.
    unsafe {
        let open = |name| {
            Library::new(format!("{root}/lib/{name}"))
                .map(Box::new)
                .map(Box::leak)
        };
        open("libnvrtc-builtins.so.13.0")?;
        let nvrtc = open("libnvrtc.so.13")?;
        let create = nvrtc.get::<Create>(b"nvrtcCreateProgram")?;
        let none = ptr::null();
        assert_eq!(
            create(
                &mut program,
                source.as_ptr(),
                c"all.cu".as_ptr(),
                0,
                none,
                none
            ),
            0
        );
        let compile = nvrtc.get::<Compile>(b"nvrtcCompileProgram")?;
        let status = compile(program, options.len() as i32, options.as_ptr());
        nvrtc.get::<LogSize>(b"nvrtcGetProgramLogSize")?(program, &mut log_size);
        let mut log = vec![0; log_size];
        nvrtc.get::<Log>(b"nvrtcGetProgramLog")?(program, log.as_mut_ptr());
        assert_eq!(status, 0, "{}", String::from_utf8_lossy(&log));
    }
    Ok(())
}
