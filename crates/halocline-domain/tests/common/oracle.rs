//! The halo oracle. An owned entry holds 1 + its global linear index and ghosts start as NaN. What
//! each entry should hold later is worked out here, one entry at a time, without the crate's help.

use halocline_domain::{ArrayAxis, Decomposition, Halo, Layout};
use ndarray::{ArrayD, Dimension};

/// A grid, as the lengths of its blocks.
#[derive(Clone, Debug)]
pub struct Grid {
    pub lengths: Vec<Vec<usize>>,
    pub periodic: Vec<bool>,
}

impl Grid {
    pub fn even(shape: &[usize], parts: &[usize], periodic: &[bool]) -> Self {
        let cut = |(&len, &parts): (&usize, &usize)| {
            (0..parts).map(|i| (len + parts - 1 - i) / parts).collect()
        };
        Self {
            lengths: shape.iter().zip(parts).map(cut).collect(),
            periodic: periodic.to_vec(),
        }
    }

    pub fn ranks(&self) -> usize {
        self.lengths.iter().map(Vec::len).product()
    }

    pub fn decomposition(&self) -> Decomposition {
        Decomposition::from_lengths(&self.lengths)
            .unwrap()
            .with_periodic(&self.periodic)
            .unwrap()
    }

    pub fn coord(&self, rank: usize, axis: usize) -> usize {
        let later: usize = self.lengths[axis + 1..].iter().map(Vec::len).product();
        rank / later % self.lengths[axis].len()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum On {
    Cells(usize),
    Faces(usize),
    Whole(usize),
}

impl On {
    pub fn grid_axis(self) -> Option<usize> {
        match self {
            Self::Cells(axis) | Self::Faces(axis) => Some(axis),
            Self::Whole(_) => None,
        }
    }
}

/// One axis of an array.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub on: On,
    pub halo: [usize; 2],
    pub widths: [usize; 2],
    pub periodic: Option<bool>,
}

impl Axis {
    pub fn new(on: On, width: usize) -> Self {
        Self {
            on,
            halo: [width; 2],
            widths: [width; 2],
            periodic: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub axes: Vec<Axis>,
    pub star: bool,
}

/// One axis of one rank's array.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: isize,
    pub end: isize,
    pub total: isize,
    pub periodic: bool,
    pub axis: Axis,
}

impl Spec {
    pub fn new(on: impl IntoIterator<Item = On>, width: usize) -> Self {
        Self {
            axes: on.into_iter().map(|on| Axis::new(on, width)).collect(),
            star: false,
        }
    }

    pub fn layout(&self) -> Layout {
        Layout::new(
            "u",
            self.axes.iter().map(|axis| {
                let dim = match axis.on {
                    On::Cells(on) => ArrayAxis::cells(on),
                    On::Faces(on) => ArrayAxis::faces(on),
                    On::Whole(len) => ArrayAxis::whole(len),
                };
                let dim = dim.halo_sides(axis.halo[0], axis.halo[1]);
                axis.periodic.map_or(dim, |periodic| dim.periodic(periodic))
            }),
        )
    }

    pub fn halo<T: bytemuck::Pod>(&self) -> Halo {
        Halo::new::<T>(&self.layout())
            .widths(self.axes.iter().map(|axis| axis.widths))
            .corners(!self.star)
    }

    pub fn spans(&self, grid: &Grid, rank: usize) -> Vec<Span> {
        let span = |&axis: &Axis| {
            let (lengths, coord, periodic) = match axis.on {
                On::Whole(len) => (vec![len], 0, false),
                On::Cells(on) | On::Faces(on) => (
                    grid.lengths[on].clone(),
                    grid.coord(rank, on),
                    grid.periodic[on],
                ),
            };
            let periodic = axis.periodic.unwrap_or(periodic);
            let mut lengths: Vec<isize> = lengths.iter().map(|&len| len as isize).collect();
            if matches!(axis.on, On::Faces(_)) && !periodic {
                *lengths.last_mut().unwrap() += 1;
            }
            let start = lengths[..coord].iter().sum();
            Span {
                start,
                end: start + lengths[coord],
                total: lengths.iter().sum(),
                periodic,
                axis,
            }
        };
        self.axes.iter().map(span).collect()
    }

    /// A rank's array, from a function of the global index.
    pub fn build<T>(
        &self,
        grid: &Grid,
        rank: usize,
        mut entry: impl FnMut(&[Span], &[isize]) -> T,
    ) -> ArrayD<T> {
        let spans = self.spans(grid, rank);
        let shape: Vec<usize> = spans
            .iter()
            .map(|span| (span.end - span.start) as usize + span.axis.halo[0] + span.axis.halo[1])
            .collect();
        ArrayD::from_shape_fn(shape, |local| {
            let global = |(span, &at): (&Span, &usize)| {
                span.start - span.axis.halo[0] as isize + at as isize
            };
            entry(
                &spans,
                &spans
                    .iter()
                    .zip(local.slice())
                    .map(global)
                    .collect::<Vec<_>>(),
            )
        })
    }

    pub fn before(&self, grid: &Grid, rank: usize) -> ArrayD<f64> {
        self.build(grid, rank, |spans, at| {
            if outside(spans, at) == 0 {
                value(spans, at)
            } else {
                f64::NAN
            }
        })
    }

    pub fn after(&self, grid: &Grid, rank: usize) -> ArrayD<f64> {
        self.build(grid, rank, |spans, at| {
            if self.is_wanted(spans, at) {
                value(spans, at)
            } else {
                f64::NAN
            }
        })
    }

    /// Whether an entry is owned, or among the ghosts that were asked for.
    pub fn is_wanted(&self, spans: &[Span], at: &[isize]) -> bool {
        let within = |(span, at): (&Span, &isize)| {
            (span.start - span.axis.widths[0] as isize..span.end + span.axis.widths[1] as isize)
                .contains(at)
        };
        spans.iter().zip(at).all(within) && !(self.star && outside(spans, at) > 1)
    }
}

/// Along how many axes an entry is not owned.
pub fn outside(spans: &[Span], at: &[isize]) -> usize {
    spans
        .iter()
        .zip(at)
        .filter(|(span, at)| !(span.start..span.end).contains(at))
        .count()
}

/// 1 + the linear index of the wrapped entry, or NaN beyond a wall.
pub fn value(spans: &[Span], at: &[isize]) -> f64 {
    let mut index = 0;
    for (span, &at) in spans.iter().zip(at) {
        if span.total == 0 || !(span.periodic || (0..span.total).contains(&at)) {
            return f64::NAN;
        }
        index = index * span.total + at.rem_euclid(span.total);
    }
    1.0 + index as f64
}

/// Compares arrays, NaN being equal to NaN.
#[track_caller]
pub fn assert_same(got: &ArrayD<f64>, expected: &ArrayD<f64>) {
    let same = got.shape() == expected.shape()
        && got
            .iter()
            .zip(expected)
            .all(|(a, b)| a == b || (a.is_nan() && b.is_nan()));
    assert!(same, "got\n{got}\nexpected\n{expected}");
}
