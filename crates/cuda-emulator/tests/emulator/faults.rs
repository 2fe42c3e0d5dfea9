//! A kernel that goes wrong ruins its own context, with a code and a reason, and nothing else.

use std::env;
use std::process::Command;

use crate::driver::*;

/// Runs 64 threads on 10 floats, with 32 bytes of dynamic shared memory.
fn outcome(kernel: &str, argument: isize) -> (i32, String) {
    let context = Context::new();
    let launch = load(FAULTY, kernel).sized(1, 64).shared(32);
    assert_eq!(launch.queue(&[allocate(40), argument as usize]), 0);
    context.fault()
}

#[test]
fn each_fault_is_reported_and_its_harmless_neighbour_is_not() {
    for (kernel, harmless, harmful, code, complaint) in [
        ("store", 9, 10, 700, "wrote past the 40 bytes"),
        ("store", 0, -1, 700, "wrote before the 40 bytes"),
        ("store", 9, 64, 700, "illegal access"),
        ("store_at_byte", 8, 4, 716, "misaligned access"),
        (
            "static_shared",
            7,
            8,
            700,
            "index 8 is outside its array at kernel.cu:11",
        ),
        (
            "dynamic_shared",
            7,
            8,
            700,
            "outside its 32 bytes of dynamic shared memory",
        ),
        (
            "trap",
            64,
            5,
            719,
            "trapped on line 22, in thread (5, 0, 0) of block (0, 0, 0)",
        ),
        (
            "early_exit",
            64,
            63,
            719,
            "divergent block barrier on line 27",
        ),
        (
            "two_barriers",
            64,
            32,
            719,
            "divergent barrier: threads wait on line",
        ),
        (
            "lonely_shuffle",
            32,
            31,
            719,
            "divergent warp operation on line 39",
        ),
    ] {
        assert_eq!(outcome(kernel, harmless), (0, String::new()));
        let (found, message) = outcome(kernel, harmful);
        assert!(
            found == code && message.contains(complaint),
            "{found}: {message}"
        );
        assert!(
            message.starts_with(&format!("kernel `{kernel}`")),
            "{message}"
        );
    }
}

#[test]
fn a_read_just_outside_an_array_and_unwritten_shared_memory_give_nan() {
    let _context = Context::new();
    let x = upload(&[1f32; 10]);
    let read = |index: isize| load(FAULTY, "load").results::<f32>(1, &[x, index as usize])[0];
    assert!(read(9) == 1.0 && read(10).is_nan() && read(-1).is_nan());
    for kernel in ["static_shared", "dynamic_shared"] {
        let first = |written| load(FAULTY, kernel).shared(8).results::<f32>(1, &[written])[0];
        assert!(first(0) == 1.0 && first(1).is_nan());
    }
}

#[test]
fn a_fault_sticks_to_its_context_alone() {
    let _healthy = Context::new();
    let x = upload(&[3i32]);
    let ruined = Context::new();
    let store = load(FAULTY, "store");
    assert_eq!(store.queue(&[0, 0]), 0);
    assert_eq!(cuCtxSynchronize(), 700);
    assert_eq!([cuMemAlloc_v2(&mut 0, 4), store.queue(&[0, 0])], [700, 700]);
    drop(ruined);
    assert_eq!(load(PLAIN, "increment").queue(&[x]), 0);
    assert_eq!(download::<i32>(x, 1), [4]);
}

#[test]
fn kernels_reach_only_the_memory_that_a_gpu_could() {
    let store_in = |address: &dyn Fn() -> usize| {
        let context = Context::new();
        assert_eq!(load(FAULTY, "store").queue(&[address(), 0]), 0);
        context.fault().0
    };
    let (other_device, on_host) = (Context::on(1), 0f32);
    let far = allocate(4);
    assert_eq!(store_in(&|| (&raw const on_host).addr()), 700);
    assert_eq!(store_in(&|| get(|pinned| cuMemAllocHost_v2(pinned, 4))), 0);
    assert_eq!(store_in(&|| far), 700);
    let as_peer = || {
        assert_eq!(cuCtxEnablePeerAccess(other_device.0, 0), 0);
        far
    };
    assert_eq!(store_in(&as_peer), 0);
    assert_eq!(download::<f32>(far, 1), [1.0]);
}

#[test]
fn freeing_memory_under_a_queued_kernel_is_a_fault() {
    let context = Context::new();
    let (store, x) = (load(FAULTY, "store"), allocate(4));
    assert_eq!([store.queue(&[x, 0]), cuCtxSynchronize()], [0, 0]);
    assert_eq!([store.queue(&[x, 0]), cuMemFree_v2(x)], [0, 0]);
    assert_eq!(context.fault().0, 700);
}

#[test]
fn an_endless_kernel_ends_at_the_time_limit() {
    const LIMIT: &str = "CUDA_EMULATOR_TIME_LIMIT";
    if env::var_os(LIMIT).is_some() {
        return assert_eq!(outcome("spin", 0).0, 702);
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.arg("an_endless_kernel").env(LIMIT, "1").output();
    let printed = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}
