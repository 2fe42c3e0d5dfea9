//! Boxes go to and from the right places, in few calls and bounded buffers.

use std::fmt::Debug;
use std::{fs, thread};

use ndarray::{ArrayD, ArrayViewD, AxisDescription, Dimension, Slice, arr1};
use proptest::prelude::*;

use super::{dictionary, file, open, read_all, seeded};
use crate::formats::npy::pieces::{self, Limits, MOST_VALUES};
use crate::formats::npy::{Mask, NpyReader, Stored, stage, write_box};

/// For each of up to four axes: the cells before a box, in it, and after it.
fn margins() -> impl Strategy<Value = Vec<[usize; 3]>> {
    let margin = || prop_oneof![Just(0), 0..3_usize];
    let extent = prop_oneof![1 => Just(0), 20 => 1..6_usize];
    prop::collection::vec(
        (margin(), extent, margin()).prop_map(<[usize; 3]>::from),
        0..=4,
    )
}

/// The array in which each cell holds 1 + its position in C order.
fn numbered(margins: &[[usize; 3]]) -> ArrayD<i32> {
    let shape: Vec<usize> = margins.iter().map(|m| m.iter().sum()).collect();
    let cells = shape.iter().product::<usize>() as i32;
    ArrayD::from_shape_vec(shape, (1..=cells).collect()).unwrap()
}

fn part(margins: &[[usize; 3]]) -> impl Fn(AxisDescription) -> Slice {
    |along| {
        let [before, extent, _] = margins[along.axis.index()];
        Slice::from(before..before + extent)
    }
}

fn column(margins: &[[usize; 3]], which: usize) -> Vec<usize> {
    margins.iter().map(|margin| margin[which]).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_box_is_read_into_a_strided_view(
        margins in margins(),
        fortran: bool,
        span in 1..200_usize,
        gap in 0..20_usize,
    ) {
        let whole = numbered(&margins);
        let stored = if fortran { whole.t() } else { whole.view() };
        let data: Vec<u8> = stored.iter().flat_map(|cell| cell.to_be_bytes()).collect();
        let mut reader = open(&file(2, &dictionary(">i4", fortran, whole.shape()), &data)).unwrap();
        reader.limits = Limits { span, gap };

        // The box goes to every other cell, backwards, and the rest must stay as they are.
        let spread = |_| Slice::new(0, None, -2);
        let doubled: Vec<usize> = margins.iter().map(|margin| 2 * margin[1]).collect();
        let mut out = ArrayD::from_elem(doubled, -1.0);
        let mut expected = out.clone();
        let values = whole.slice_each_axis(part(&margins)).mapv(f64::from);
        expected.slice_each_axis_mut(spread).assign(&values);
        reader.read_box::<f64>(&column(&margins, 0), out.slice_each_axis_mut(spread)).unwrap();
        prop_assert_eq!(out, expected);
    }

    #[test]
    fn pieces_keep_to_their_limits(margins in margins(), span in 1..200_usize, gap in 0..20_usize) {
        let whole = numbered(&margins);
        let (start, extent) = (column(&margins, 0), column(&margins, 1));
        let values = whole.slice_each_axis(part(&margins));
        let mut seen = Vec::new();
        for piece in pieces::cut(whole.shape(), &start, &extent, Limits { span, gap }) {
            let cells: Vec<usize> =
                values.slice_each_axis(|a| piece.range(a)).iter().map(|&c| c as usize).collect();
            prop_assert_eq!((cells[0] - 1, cells[cells.len() - 1] - cells[0] + 1), (piece.first, piece.span()));
            prop_assert!(piece.span() <= span && cells.windows(2).all(|w| w[1] - w[0] - 1 <= gap));
            seen.extend(cells);
        }
        prop_assert!(seen.into_iter().eq(values.iter().map(|&cell| cell as usize)));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_written_box_touches_nothing_else(margins in margins()) {
        let whole = numbered(&margins);
        let folder = tempfile::tempdir().unwrap();
        let staged = stage::<i32>(&folder.path().join("out.npy"), whole.shape()).unwrap();
        let values = whole.slice_each_axis(part(&margins));
        let transposed = values.t().as_standard_layout().into_owned();
        write_box::<i32>(staged.path(), whole.shape(), &column(&margins, 0), transposed.t()).unwrap();

        let mut expected = ArrayD::<i32>::zeros(whole.shape());
        expected.slice_each_axis_mut(part(&margins)).assign(&values);
        let bytes = fs::read(staged.path()).unwrap();
        prop_assert_eq!(&bytes[128..], bytemuck::cast_slice::<_, u8>(expected.as_slice().unwrap()));
    }
}

#[test]
fn contiguous_runs_are_joined() {
    let calls = |start: [usize; 3], extent: [usize; 3], gap| {
        let limits = Limits {
            span: MOST_VALUES,
            gap,
        };
        pieces::cut(&[256; 3], &start, &extent, limits).count()
    };
    // A slab is one run, cut only by the buffer, which holds 8 planes.
    assert_eq!(calls([128, 0, 0], [128, 256, 256], 0), 16);
    assert_eq!(calls([0, 128, 0], [256, 128, 256], 0), 256);
    // Half rows are written one by one, but read through their gaps.
    assert_eq!(calls([0, 0, 128], [4, 256, 128], 0), 1024);
    assert_eq!(calls([0, 0, 128], [256, 256, 128], 512), 32);
    // The gaps between these planes are too wide to read through.
    assert_eq!(calls([0, 0, 0], [256, 128, 128], 512), 256);
}

#[test]
fn writers_side_by_side_make_one_file_larger_than_a_buffer() {
    let shape = [5, 2, MOST_VALUES / 4 + 1];
    let whole = ArrayD::from_shape_fn(&shape[..], |at| {
        at.slice().iter().fold(0, |h, i| h * 7 + i) as u8
    });
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("out.npy");
    let staged = stage::<u8>(&target, &shape).unwrap();
    thread::scope(|scope| {
        for (start, end) in [(0, 3), (3, 3), (3, 5)] {
            let slab = whole.slice_axis(ndarray::Axis(0), Slice::from(start..end));
            let path = staged.path();
            scope.spawn(move || write_box::<u8>(path, &shape, &[start, 0, 0], slab).unwrap());
        }
    });
    assert!(!target.exists());
    staged.commit().unwrap();
    let read = read_all::<u8>(&NpyReader::open(&target).unwrap()).unwrap();
    assert!(read == whole);
}

#[test]
fn every_field_type_makes_the_round_trip() {
    fn check<T: Stored<Cell: PartialEq + Debug>>(values: [T::Cell; 2], descr: &str) {
        let folder = tempfile::tempdir().unwrap();
        let (target, values) = (folder.path().join("out.npy"), arr1(&values).into_dyn());
        let staged = stage::<T>(&target, &[2]).unwrap();
        write_box::<T>(staged.path(), &[2], &[0], values.view()).unwrap();
        staged.commit().unwrap();
        assert!(String::from_utf8_lossy(&fs::read(&target).unwrap()).contains(descr));
        assert_eq!(
            read_all::<T>(&NpyReader::open(&target).unwrap()),
            Ok(values)
        );
    }
    check::<f32>([0.1, f32::MIN], "f4'");
    check::<f64>([0.1, f64::MIN], "f8'");
    check::<i32>([1, i32::MIN], "i4'");
    check::<i64>([1, i64::MIN], "i8'");
    check::<u8>([1, 255], "'|u1'");
    check::<Mask>([1, 0], "'|b1'");
}

#[test]
fn a_box_outside_the_array_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let staged = stage::<u8>(&folder.path().join("out.npy"), &[2, 3]).unwrap();
    let reader = NpyReader::open(staged.path()).unwrap();
    for start in [&[1, 0][..], &[0, 2], &[usize::MAX, 0], &[0]] {
        let mut cells = ArrayD::from_elem(&[2, 2][..], 1);
        for result in [
            write_box::<u8>(staged.path(), &[2, 3], start, cells.view()),
            reader.read_box::<u8>(start, cells.view_mut()),
        ] {
            let error = result.unwrap_err().to_string();
            assert!(error.contains("lies outside the file's 2x3"), "{error}");
        }
    }
}

#[test]
fn a_writer_that_cannot_see_the_staged_file_does_not_make_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("elsewhere");
    let values = ArrayViewD::from_shape(&[1][..], &[1]).unwrap();
    assert!(write_box::<u8>(&path, &[1], &[0], values).is_err());
    assert!(!path.exists());
}
