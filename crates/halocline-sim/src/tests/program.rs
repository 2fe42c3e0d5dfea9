//! Programs as plain data, and how to draw them at random.

use std::array::from_fn;
use std::ops::Range;

use halocline_codegen::{Expr, Float, IntoExpr};

use crate::Boundary;

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self, range: Range<usize>) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start + (x ^ x >> 31) as usize % range.len()
    }

    pub fn one_in(&mut self, n: usize) -> bool {
        self.roll(0..n) == 0
    }

    pub fn number(&mut self) -> f64 {
        self.roll(0..2001) as f64 / 1000.0 - 1.0
    }

    pub fn several<T>(
        &mut self,
        count: Range<usize>,
        mut one: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.roll(count)).map(|_| one(self)).collect()
    }
}

#[derive(Debug)]
pub struct Program<const D: usize> {
    pub shape: [usize; D],
    pub fields: Vec<FieldData<D>>,
    pub stages: Vec<StageData<D>>,
    /// Steps to take, each time after one cell of one field has been changed.
    pub runs: Vec<(usize, usize, [usize; D])>,
}

#[derive(Clone, Debug)]
pub struct FieldData<const D: usize> {
    pub sides: [[Boundary<f64>; 2]; D],
    pub faces: [bool; D],
    pub along: [bool; D],
    pub extent: [usize; D],
}

/// `None` is everywhere.
type Region<const D: usize> = Option<[Range<usize>; D]>;

#[derive(Debug, Default)]
pub struct StageData<const D: usize> {
    pub assignments: Vec<(usize, Region<D>, Tree<D>)>,
    /// Its sum, its minimum and its maximum are computed.
    pub reduced: Option<Tree<D>>,
    /// The field, the points, and the scale.
    pub injection: Option<(usize, Vec<[f64; D]>, Tree<D>)>,
    pub recording: Option<(usize, Vec<[f64; D]>)>,
}

#[derive(Debug)]
pub enum Tree<const D: usize> {
    Read(usize, [isize; D]),
    Index(usize),
    Param,
    StepNumber,
    /// A weighted mean, so that values stay finite and every term matters.
    Mix(f64, Box<[Self; 2]>),
    Choose(Box<[Self; 3]>),
}

/// The leaves of a [`Tree`], as one builder or another gives them.
pub struct Leaves<'k, T> {
    pub fields: Vec<Expr<'k, T>>,
    pub indices: Vec<Expr<'k, i32>>,
    pub param: Expr<'k, T>,
    pub step_number: Expr<'k, i64>,
}

impl<const D: usize> Tree<D> {
    pub fn expr<'k, T: Float>(&self, leaves: &Leaves<'k, T>) -> Expr<'k, T> {
        match self {
            Self::Read(field, offset) => leaves.fields[*field].offset(*offset),
            Self::Index(axis) => leaves.indices[*axis].cast::<T>() * 0.1,
            Self::Param => leaves.param,
            Self::StepNumber => leaves.step_number.cast::<T>() * 0.1,
            Self::Mix(weight, both) => {
                let weight: Expr<'k, T> = weight.into_expr();
                weight * both[0].expr(leaves) + 0.5 * both[1].expr(leaves)
            }
            Self::Choose(parts) => parts[0]
                .expr(leaves)
                .lt(0.0)
                .select(parts[1].expr(leaves), parts[2].expr(leaves)),
        }
    }

    pub fn random(dice: &mut Dice, fields: usize, reach: usize, depth: usize) -> Self {
        let branch = |dice: &mut Dice| Self::random(dice, fields, reach, depth - 1);
        match (depth, dice.roll(0..20)) {
            (1.., 0) => Self::Choose(Box::new(from_fn(|_| branch(dice)))),
            (1.., 1..17) => Self::Mix(
                0.4 + 0.2 * dice.number(),
                Box::new(from_fn(|_| branch(dice))),
            ),
            (_, 0) => Self::Index(dice.roll(0..D)),
            (_, 1) => Self::Param,
            (_, 2) => Self::StepNumber,
            _ => {
                let (axis, diagonal) = (dice.roll(0..D + 1), dice.one_in(5));
                let by = |dice: &mut Dice| dice.roll(0..2 * reach + 1) as isize - reach as isize;
                Self::Read(
                    dice.roll(0..fields),
                    from_fn(|x| if x == axis || diagonal { by(dice) } else { 0 }),
                )
            }
        }
    }
}

impl<const D: usize> FieldData<D> {
    pub fn random(dice: &mut Dice, shape: [usize; D], periodic: [bool; D]) -> Self {
        let wall = |dice: &mut Dice| match dice.roll(0..3) {
            0 => Boundary::Value(dice.number()),
            1 => Boundary::Mirror,
            _ => Boundary::OddMirror,
        };
        let periodic = periodic.map(|periodic| periodic ^ dice.one_in(12));
        let faces: [bool; D] = from_fn(|_| dice.one_in(6));
        Self {
            sides: periodic.map(|wraps| {
                from_fn(|_| {
                    if wraps {
                        Boundary::Periodic
                    } else {
                        wall(dice)
                    }
                })
            }),
            faces,
            along: [true; D],
            extent: from_fn(|axis| shape[axis] + usize::from(faces[axis] && !periodic[axis])),
        }
    }

    pub fn points(&self, dice: &mut Dice) -> Vec<[f64; D]> {
        let last = |axis: usize| {
            self.extent[axis] - usize::from(self.sides[axis][0] != Boundary::Periodic)
        };
        dice.several(1..6, |dice| {
            from_fn(|axis| dice.roll(0..4 * last(axis) + 1) as f64 / 4.0)
        })
    }
}

impl<const D: usize> Program<D> {
    pub fn shape(dice: &mut Dice) -> [usize; D] {
        let longest = |axis: usize| {
            if axis + 1 == D {
                [200, 70, 36][D - 1]
            } else {
                [0, 40, 15][D - 1]
            }
        };
        from_fn(|axis| {
            if dice.one_in(6) {
                dice.roll(1..4)
            } else {
                dice.roll(4..longest(axis))
            }
        })
    }

    pub fn random(dice: &mut Dice) -> Self {
        let shape = Self::shape(dice);
        let periodic = from_fn(|_| dice.one_in(3));
        let mut fields = vec![FieldData::random(dice, shape, periodic)];
        for _ in 0..dice.roll(0..3) {
            fields.push(if dice.one_in(2) {
                fields[0].clone()
            } else {
                FieldData::random(dice, shape, periodic)
            });
        }
        // The last field is a coefficient, which no stage changes.
        let changing = fields.len();
        let mut coefficient = FieldData::random(dice, shape, periodic);
        for axis in 0..D {
            if dice.one_in(3) {
                (coefficient.along[axis], coefficient.extent[axis]) = (false, 1);
            }
        }
        fields.push(coefficient);

        let stages = dice.several(1..4, |dice| StageData::random(dice, &fields, changing));
        let runs = dice.several(1..4, |dice| {
            let field = dice.roll(0..fields.len());
            (
                dice.roll(1..8),
                field,
                fields[field].extent.map(|len| dice.roll(0..len)),
            )
        });
        Self {
            shape,
            fields,
            stages,
            runs,
        }
    }
}

impl<const D: usize> StageData<D> {
    fn random(dice: &mut Dice, fields: &[FieldData<D>], changing: usize) -> Self {
        let reach = [0, 1, 1, 1, 2, 3][dice.roll(0..6)];
        let tree = |dice: &mut Dice| Tree::random(dice, fields.len(), reach, 3);
        let assignments = dice.several(1..3, |dice| {
            let field = dice.roll(0..changing);
            let span = |dice: &mut Dice, len: usize| {
                let start = if dice.one_in(2) { 0 } else { dice.roll(0..len) };
                start..if dice.one_in(2) {
                    len
                } else {
                    dice.roll(start..len + 1)
                }
            };
            (
                field,
                dice.one_in(4)
                    .then(|| fields[field].extent.map(|len| span(dice, len))),
                tree(dice),
            )
        });
        let mut stage = Self {
            assignments,
            ..Self::default()
        };
        // Time levels: plain copies of a field that the stage changes.
        let mut newer = stage.assignments[0].0;
        while dice.one_in(2) {
            let older = (newer + 1) % changing;
            stage
                .assignments
                .push((older, None, Tree::Read(newer, [0; D])));
            newer = older;
        }
        stage.reduced = dice.one_in(6).then(|| tree(dice));
        stage.injection = dice.one_in(4).then(|| {
            let field = dice.roll(0..changing);
            let scaled = fields[changing]
                .extent
                .iter()
                .zip(fields[field].extent)
                .all(|(&own, len)| own >= len);
            let scale = if scaled {
                Tree::Read(changing, [0; D])
            } else {
                Tree::Index(0)
            };
            (
                field,
                fields[field].points(dice),
                Tree::Mix(0.7, Box::new([scale, Tree::Param])),
            )
        });
        stage.recording = dice.one_in(4).then(|| {
            let field = dice.roll(0..changing);
            (field, fields[field].points(dice))
        });
        stage
    }
}

/// Values that differ from cell to cell and from field to field.
pub fn start<const D: usize>(field: usize, at: [usize; D]) -> f64 {
    Dice(at.iter().fold(field, |seed, index| seed * 1000 + index) as u64).number()
}

pub const SERIES_ROWS: usize = 9;

pub fn series(step: usize, point: usize) -> f64 {
    start(99, [step, point])
}

/// The parameter changes with each run.
pub fn param(run: usize) -> f64 {
    0.3 + run as f64
}
