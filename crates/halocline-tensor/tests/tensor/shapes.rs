//! Shapes and regions.

use halocline_tensor::{Error, IntoShape, Region, Shape, SharedTensor};

fn dims(shape: impl IntoShape) -> Vec<usize> {
    Shape::new(shape).unwrap().dims().to_vec()
}

#[test]
fn every_spelling_gives_the_same_shape() {
    assert_eq!(dims(()), [0; 0]);
    assert_eq!(dims(7), [7]);
    assert_eq!(dims((7u8,)), [7]);
    assert_eq!(dims((2, 3usize, 4i64)), [2, 3, 4]);
    assert_eq!(dims([2, 3, 4]), [2, 3, 4]);
    assert_eq!(dims(&[2u32, 3, 4][..]), [2, 3, 4]);
    assert_eq!(dims(vec![2isize, 3, 4]), [2, 3, 4]);
}

#[test]
fn sizes_and_strides_are_row_major() {
    let cases: [(&[usize], usize, &[usize]); 4] = [
        (&[], 1, &[]),
        (&[0], 0, &[1]),
        (&[0, 5], 0, &[5, 1]),
        (&[2, 3, 4], 24, &[12, 4, 1]),
    ];
    for (dims, size, strides) in cases {
        let shape = Shape::new(dims).unwrap();
        assert_eq!((shape.ndim(), shape.size()), (dims.len(), size));
        assert_eq!(shape.strides(), strides);
        assert_eq!(shape.byte_size::<f64>().unwrap(), 8 * size);
    }
}

#[test]
fn negative_and_overflowing_sizes_are_errors() {
    let negative = Shape::new((4, -2)).unwrap_err();
    assert_eq!(negative.to_string(), "axis 1 has the negative size -2");
    let big = 1usize << 40;
    for dims in [vec![big, big], vec![0, big, big], vec![usize::MAX; 5]] {
        assert!(matches!(Shape::new(dims), Err(Error::Overflow { .. })));
    }
    let too_many_bytes = SharedTensor::<f64>::new(1usize << 60);
    assert!(matches!(too_many_bytes, Err(Error::Overflow { .. })));
}

#[test]
fn contiguous_rows_of_a_region_merge() {
    let shape = Shape::new([4, 3, 2]).unwrap();
    let runs = |ranges| -> Vec<_> {
        let region = Region::new(&shape, ranges).unwrap();
        region.runs().map(|run| (run.start, run.end)).collect()
    };
    assert_eq!(runs(&[1..3, 0..3, 0..2]), [(6, 18)]);
    assert_eq!(runs(&[1..3, 1..3, 0..2]), [(8, 12), (14, 18)]);
    assert_eq!(runs(&[0..2, 2..3, 1..2]), [(5, 6), (11, 12)]);
}

#[test]
fn a_region_outside_its_shape_is_an_error() {
    let shape = Shape::new([4, 3]).unwrap();
    let backwards = std::ops::Range { start: 2, end: 1 };
    for ranges in [vec![0..5, 0..3], vec![0..4, backwards], vec![]] {
        let error = Region::new(&shape, &ranges).unwrap_err();
        assert!(error.to_string().contains("the shape [4, 3]"), "{error}");
    }
}
