//! Memory, streams and events: work runs as late as the rules allow, and no later.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, ptr};

use crate::driver::*;

const NON_BLOCKING: u32 = 1;

fn stream(flags: u32) -> Handle {
    get(|stream| cuStreamCreate(stream, flags))
}

fn recorded(stream: Handle) -> Handle {
    let event = get(|event| cuEventCreate(event, 0));
    assert_eq!(cuEventRecord(event, stream), 0);
    event
}

/// A word on the device that holds 0, and that `stream` is about to set to 7.
fn soon_seven(stream: Handle) -> usize {
    let word = upload(&[0u32]);
    assert_eq!(cuCtxSynchronize(), 0);
    assert_eq!(cuMemsetD32Async(word, 7, 1, stream), 0);
    word
}

fn read_on(stream: Handle, word: usize) -> u32 {
    let mut value = 1;
    // SAFETY: a copy to pageable memory has ended when the call returns.
    let status = unsafe { cuMemcpyDtoHAsync_v2(&mut value, word, 4, stream) };
    assert_eq!(status, 0);
    value
}

#[test]
fn another_stream_sees_a_write_only_after_waiting_for_it() {
    let _context = Context::new();
    let (writer, reader) = (stream(0), stream(0));
    let word = soon_seven(writer);
    let written = recorded(writer);
    assert_eq!(cuMemsetD32Async(word, 8, 1, writer), 0);
    assert_eq!(read_on(reader, word), 0);
    assert_eq!(cuStreamWaitEvent(reader, written, 0), 0);
    assert_eq!(read_on(reader, word), 7);
    assert_eq!(cuStreamSynchronize(writer), 0);
    assert_eq!(read_on(reader, word), 8);
}

#[test]
fn the_null_stream_takes_turns_with_blocking_streams_only() {
    let _context = Context::new();
    assert_eq!(read_on(0, soon_seven(stream(0))), 7);
    assert_eq!(read_on(stream(0), soon_seven(0)), 7);
    assert_eq!(read_on(0, soon_seven(stream(NON_BLOCKING))), 0);
    assert_eq!(read_on(stream(NON_BLOCKING), soon_seven(0)), 0);
}

#[test]
fn pinned_memory_changes_only_when_the_host_waits() {
    let _context = Context::new();
    let (stream, pinned) = (stream(0), get(|address| cuMemAllocHost_v2(address, 4)));
    let (word, pinned) = (soon_seven(stream), ptr::with_exposed_provenance_mut(pinned));
    // SAFETY: the pinned word lives as long as the context.
    unsafe {
        assert_eq!(cuMemcpyDtoHAsync_v2(pinned, word, 4, stream), 0);
        assert_eq!(cuStreamQuery(stream), 600);
        assert!(f32::from_bits(pinned.read_volatile()).is_nan());
        assert_eq!(cuStreamQuery(stream), 0);
        assert_eq!(pinned.read_volatile(), 7);
    }
}

#[test]
fn a_destroyed_stream_finishes_its_work() {
    let _context = Context::new();
    let stream = stream(NON_BLOCKING);
    let (start, word, end) = (recorded(stream), soon_seven(stream), recorded(stream));
    assert_eq!(cuStreamDestroy_v2(stream), 0);
    assert_eq!(cuStreamSynchronize(stream), 400);
    assert_eq!(cuEventElapsedTime(&mut 0.0, start, end), 600);
    assert_eq!(cuEventSynchronize(end), 0);
    assert_eq!(read_on(0, word), 7);
    assert!(get(|time| cuEventElapsedTime(time, start, end)) > 0.0);
}

#[test]
fn a_long_chain_of_waits_runs() {
    let _context = Context::new();
    let (streams, word) = ([stream(0), stream(0)], allocate(4));
    for turn in 0..20_000 {
        let ours = streams[turn % 2];
        assert_eq!(
            cuStreamWaitEvent(ours, recorded(streams[1 - turn % 2]), 0),
            0
        );
        assert_eq!(cuMemsetD32Async(word, turn as u32, 1, ours), 0);
    }
    assert_eq!(read_on(streams[1], word), 19_999);
}

#[test]
fn fresh_memory_is_nan_and_its_bounds_are_checked() {
    let _context = Context::new();
    let memory = allocate(80);
    assert!(download::<f64>(memory, 10).iter().all(|x| x.is_nan()));
    assert_eq!(cuMemsetD32Async(memory, 0, 21, 0), 1);
    assert_eq!(cuMemsetD32Async(memory + 2, 0, 1, 0), 1);
    assert_eq!(cuMemAlloc_v2(&mut 0, 1 << 40), 2);
    assert_eq!([cuMemFree_v2(memory), cuMemFree_v2(memory)], [0, 1]);
}

#[test]
fn freeing_memory_under_queued_work_is_a_fault() {
    let context = Context::new();
    assert_eq!(cuMemFree_v2(soon_seven(stream(0))), 0);
    let (code, message) = context.fault();
    assert_eq!(code, 700);
    assert!(message.contains("freed while"), "{message}");
}

#[test]
fn an_event_reports_a_fault_after_its_stream_is_gone() {
    let _context = Context::new();
    let stream = stream(0);
    assert_eq!(cuMemFree_v2(soon_seven(stream)), 0);
    let end = recorded(stream);
    assert_eq!(cuStreamSynchronize(stream), 700);
    assert_eq!(cuStreamDestroy_v2(stream), 0);
    assert_eq!(cuEventSynchronize(end), 700);
}

#[test]
fn the_host_cannot_read_through_a_device_pointer() {
    if env::var_os("EMULATOR_TEST_CRASH").is_some() {
        let _context = Context::new();
        // SAFETY: it is not, and this child process is here to crash.
        unsafe { ptr::with_exposed_provenance::<u8>(allocate(1)).read_volatile() };
        return;
    }
    let child = Command::new("sh")
        .args(["-c", "ulimit -c 0; exec \"$0\" the_host_cannot_read"])
        .arg(env::current_exe().unwrap())
        .env("EMULATOR_TEST_CRASH", "1")
        .output();
    assert_eq!(child.unwrap().status.signal(), Some(libc::SIGSEGV));
}
