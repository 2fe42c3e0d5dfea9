//! The host side: alignment, pages and `ndarray`.

use halocline_tensor::ndarray::{Array, ShapeBuilder, s};
use halocline_tensor::{Device, Error, Host, SharedTensor};

const MIB: usize = 1 << 20;

#[test]
fn buffers_are_zero_and_aligned() {
    for (len, align) in [(0, 64), (1, 64), (70_000, 64), (2 * MIB + 1, 2 * MIB)] {
        let buffer = Host.allocate::<u8>(len).unwrap();
        assert_eq!(buffer.as_ptr().addr() % align, 0, "{len} bytes");
        assert!(buffer[..] == vec![0; len]);
    }
}

#[test]
fn no_memory_is_an_error_that_changes_nothing() {
    let mut tensor = SharedTensor::<u8>::new(1usize << 62).unwrap();
    let error = tensor.write_only(&Host).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { bytes, .. } if bytes == 1 << 62));
    assert!(!tensor.is_allocated(&Host) && !tensor.is_written());
}

#[test]
fn zero_range_zeroes_exactly_its_range() {
    for len in [100, 50_000, MIB] {
        for range in [0..len, 1..len - 1, 7..9, 5..5, len / 3..len / 2, len..len] {
            let mut buffer = Host.allocate::<u32>(len).unwrap();
            buffer.fill(7);
            buffer.zero_range(range.clone());
            let mut expected = vec![7; len];
            expected[range.clone()].fill(0);
            assert!(buffer[..] == expected, "{range:?} of {len}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn pages_are_untouched_until_used_and_can_be_handed_back() {
    fn resident_mib(bytes: &[u8]) -> usize {
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut pages = vec![0u8; bytes.len() / page];
        let start = bytes.as_ptr().cast_mut().cast();
        // SAFETY: `bytes` starts on a page, and `pages` has an entry for each of its pages.
        let status = unsafe { libc::mincore(start, bytes.len(), pages.as_mut_ptr()) };
        assert_eq!(status, 0);
        pages.iter().filter(|&&state| state & 1 == 1).count() * page / MIB
    }

    let mut tensor = SharedTensor::<u8>::zeros(16 * MIB).unwrap();
    let buffer = tensor.read_write(&Host).unwrap();
    assert_eq!(resident_mib(buffer), 0);
    buffer.fill(1);
    assert_eq!(resident_mib(buffer), 16);
    buffer.zero_range(4 * MIB..16 * MIB);
    assert_eq!(resident_mib(buffer), 4);
}

#[test]
fn arrays_of_any_layout_round_trip() {
    let array = Array::from_shape_fn((3, 4, 5).f(), |(i, j, k)| 100 * i + 10 * j + k);
    for view in [array.view(), array.t(), array.slice(s![..;-1, 1.., ..;2])] {
        let mut tensor = SharedTensor::from_array(&view).unwrap();
        assert_eq!(tensor.view().unwrap(), view.into_dyn());
        assert!(tensor.read(&Host).unwrap().iter().eq(view));
        tensor.view_mut().unwrap()[[0, 0, 1]] = 999;
        assert_eq!(tensor.read(&Host).unwrap()[1], 999);
    }
}

#[test]
fn a_buffer_swapped_for_one_of_another_size_is_an_error() {
    let mut tensor = SharedTensor::<f32>::zeros(8).unwrap();
    *tensor.write_only(&Host).unwrap() = Host.allocate(3).unwrap();
    let error = tensor.view().unwrap_err().to_string();
    assert_eq!(error, "the buffer holds 3 elements but must hold 8");
}
