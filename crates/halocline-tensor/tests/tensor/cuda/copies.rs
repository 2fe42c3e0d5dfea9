//! Whole copies, sub-boxes and fills.

use std::fmt::Debug;
use std::ops::Range;

use halocline_tensor::ndarray::{ArrayD, Slice};
use halocline_tensor::{Device, Element, Host, Region, SharedTensor};

use super::gpu;

/// Each cell holds 1 + its index.
fn numbered(dims: &[usize]) -> ArrayD<u32> {
    let size = dims.iter().product::<usize>() as u32;
    ArrayD::from_shape_vec(dims, (1..=size).collect()).unwrap()
}

#[test]
fn any_shape_makes_the_round_trip() {
    let gpu = gpu();
    let long = [[70_000, 2, 2], [2, 70_000, 2], [2, 2, 70_000]];
    // The last takes three staging chunks.
    let shapes: [&[usize]; 7] = [
        &[],
        &[0],
        &[0, 5],
        &long[0],
        &long[1],
        &long[2],
        &[2_200_001],
    ];
    for dims in shapes {
        let array = numbered(dims);
        let mut tensor = SharedTensor::from_slice(dims, array.as_slice().unwrap()).unwrap();
        tensor.move_to(&gpu).unwrap();
        assert!(!tensor.is_allocated(&Host));
        assert!(tensor.view().unwrap() == array, "{dims:?}");
        assert_eq!(tensor.transfers().bytes(), 2 * 4 * array.len() as u64);
    }
}

fn check_box(dims: &[usize], ranges: &[Range<usize>]) {
    let (gpu, mut array) = (gpu(), numbered(dims));
    let mut tensor = SharedTensor::from_slice(dims, array.as_slice().unwrap()).unwrap();
    tensor.move_to(&gpu).unwrap();
    let before = gpu.transfers();
    let mut part = array.slice_each_axis_mut(|it| Slice::from(ranges[it.axis.0].clone()));

    let mut values = vec![0; part.len()];
    tensor.read_region(ranges, &mut values).unwrap();
    assert!(part.iter().eq(&values), "{ranges:?} of {dims:?}");
    values.iter_mut().for_each(|value| *value = !*value);
    tensor.write_region(&gpu, ranges, &values).unwrap();

    // The same again without blocking, which flips the values back and forth.
    let region = Region::new(tensor.shape(), ranges).unwrap();
    let mut pinned = gpu.allocate_pinned(region.size()).unwrap();
    let buffer = tensor.read_write(&gpu).unwrap();
    gpu.stream().download(buffer, &region, &mut pinned).unwrap();
    assert!(pinned.read().unwrap() == values, "{ranges:?} of {dims:?}");
    pinned
        .read_write()
        .unwrap()
        .iter_mut()
        .for_each(|value| *value /= 3);
    gpu.stream().upload(&pinned, buffer, &region).unwrap();

    let moved = gpu.transfers() - before;
    let bytes = 4 * part.len() as u64;
    assert_eq!([moved.uploads.bytes, moved.downloads.bytes], [2 * bytes; 2]);
    part.map_inplace(|value| *value = !*value / 3);
    assert!(tensor.view().unwrap() == array, "{ranges:?} of {dims:?}");
}

#[test]
fn a_halo_moves_only_its_own_bytes() {
    check_box(&[6, 5, 4], &[4..6, 0..5, 0..4]);
    check_box(&[6, 5, 4], &[0..6, 1..2, 0..4]);
    check_box(&[6, 5, 4], &[1..5, 1..4, 3..4]);
    check_box(&[6, 5, 4], &[2..3, 2..3, 2..3]);
    check_box(&[6, 5, 4], &[0..6, 2..2, 0..4]);
    check_box(&[3, 4, 3, 5, 4], &[1..3, 1..3, 0..2, 2..5, 1..3]);
}

#[test]
fn a_box_may_have_more_rows_than_a_grid_has_blocks() {
    check_box(&[70_000, 2, 2], &[0..70_000, 1..2, 0..1]);
    check_box(&[2, 70_000, 2], &[0..2, 1..70_000, 1..2]);
    check_box(&[2, 2, 70_000], &[0..2, 1..2, 1..70_000]);
}

#[test]
fn a_box_may_be_larger_than_the_staging_memory() {
    check_box(&[12, 102, 1100], &[1..12, 1..101, 1..1099]);
    check_box(&[1100, 1001], &[0..1100, 1..1001]);
}

#[test]
fn a_fill_of_any_type_makes_no_transfer() {
    fn check<T: Element + PartialEq + Debug>(value: T) {
        let gpu = gpu();
        for len in [0, 1, 2, 7, 1000] {
            let before = gpu.transfers();
            let mut tensor = SharedTensor::new(len).unwrap();
            tensor.fill(&gpu, value).unwrap();
            assert_eq!((gpu.transfers(), tensor.transfers().count()), (before, 0));
            assert!(!tensor.is_allocated(&Host));
            assert_eq!(tensor.read(&Host).unwrap()[..], vec![value; len]);
        }
    }
    check(());
    check(9u8);
    check(0x0102u16);
    check([1u8, 2, 3]);
    check(-1.5f32);
    check(std::f64::consts::PI);
    check([1.0f32, 2.0, 3.0]);
}

#[test]
fn new_device_memory_is_zero() {
    let mut tensor = SharedTensor::<f64>::new(1001).unwrap();
    tensor.write_only(&gpu()).unwrap();
    assert_eq!(tensor.read(&Host).unwrap()[..], [0.0; 1001]);
}

#[test]
fn copies_that_do_not_fit_are_refused() {
    let gpu = gpu();
    let (stream, mut buffer) = (gpu.stream(), gpu.allocate::<f32>(8).unwrap());
    let mut short = gpu.allocate_pinned(4).unwrap();
    let errors = [
        stream.download(&buffer, &Region::whole(8), &mut short),
        stream.upload(&short, &mut buffer, &Region::whole(4)),
        stream.copy(&gpu.allocate(4).unwrap(), &mut buffer),
    ];
    for error in errors.map(|result| result.unwrap_err().to_string()) {
        assert!(error.contains('4') && error.contains('8'), "{error}");
    }
}
