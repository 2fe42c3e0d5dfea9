//! Constants, images, wraps and halo packing, all as one thing: a table of boxes that one launch
//! copies, with one thread a cell.

use std::array::from_fn;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use halocline_codegen::kernel::{Builder, Group, Input};
use halocline_codegen::{Expr, Integer, Value};
use halocline_jit::cuda::View;
use halocline_tensor::cuda::{Cuda, CudaBuffer};
use halocline_tensor::{Device, SharedTensor};

use super::routines::{Routine, Routines, unflatten, word};
use crate::Result;
use crate::cells::{Cells, Index};
use crate::engine::Buffer;
use crate::plan::{Geometry, Images};

// A table starts with its number of cells. Then each box has a record of these words.
/// The cells of all earlier boxes, without and with this one's.
const BEGIN: i64 = 0;
const END: i64 = 1;
const ROWS: i64 = 2;
const WIDTH: i64 = 3;
/// Two [`Walk`]s of four words.
const TO: i64 = 4;
const FROM: i64 = 8;
/// A [`Change`] of three words.
const CHANGE: i64 = 12;
const RECORD: i64 = 15;

/// The first element of a box and its three strides. In a field, elements count from
/// `Geometry::start`, so that buffers which trade places share their tables.
type Walk = [i64; 4];

/// A value's bits become `(bits & keep ^ flip) + add`.
type Change = [i64; 3];
const UNCHANGED: Change = [!0, 0, 0];

/// Boxes to copy. None writes a cell that another reads or writes, and all lie within their field.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Moves(Vec<i64>);

/// Along one axis, `len` indices from `to` on copy those from `from` on, `step` apart.
#[derive(Clone, Copy, Debug)]
struct Run {
    to: i64,
    from: i64,
    step: i64,
    len: i64,
    negate: bool,
}

impl Moves {
    fn new() -> Self {
        Self(vec![0])
    }

    pub(super) fn cells(&self) -> u64 {
        self.0[0] as u64
    }

    pub(super) fn words(&self) -> &[i64] {
        &self.0
    }

    pub(super) fn fills(geometry: &Geometry, fills: &[(Cells, Value)]) -> Self {
        let mut moves = Self::new();
        for (cells, value) in fills.iter().filter(|(cells, _)| !cells.is_empty()) {
            let (shape, walk) = (shape(cells), forwards(geometry, cells));
            moves.push(shape, walk, walk, [0, value.bits() as i64, 0]);
        }
        moves
    }

    pub(super) fn images(buffer: &Buffer, images: &Images, sources: &Cells) -> Self {
        let (mut moves, geometry) = (Self::new(), &buffer.geometry);
        if images.is_empty() || sources.is_empty() {
            return moves;
        }
        let negated = match buffer.ty.is_float() {
            true => [!0, 1 << (8 * buffer.ty.size() - 1), 0],
            false => [!0, !0, 1],
        };
        let [planes, rows, columns] = from_fn(|axis| runs(images, sources, axis));
        let pairs = (planes.iter()).flat_map(|i| rows.iter().map(move |j| (i, j)));
        let boxes = pairs.flat_map(|(i, j)| columns.iter().map(move |k| [i, j, k]));
        // The first box is the sources themselves.
        for runs in boxes.skip(1) {
            let shape = runs.map(|run| run.len);
            let to = walk(geometry, runs.map(|run| run.to), shape, [1; 3]);
            let steps = runs.map(|run| run.step);
            let from = walk(geometry, runs.map(|run| run.from), shape, steps);
            let negate = runs.iter().fold(false, |all, run| all ^ run.negate);
            moves.push(shape, to, from, if negate { negated } else { UNCHANGED });
        }
        moves
    }

    pub(super) fn copy(geometry: &Geometry, cells: &Cells, to: Index) -> Self {
        let to = walk(geometry, to, shape(cells), [1; 3]);
        Self::one(cells, to, forwards(geometry, cells))
    }

    pub(super) fn pack(geometry: &Geometry, cells: &Cells) -> Self {
        Self::one(cells, packed(cells), forwards(geometry, cells))
    }

    pub(super) fn unpack(geometry: &Geometry, cells: &Cells) -> Self {
        Self::one(cells, forwards(geometry, cells), packed(cells))
    }

    fn one(cells: &Cells, to: Walk, from: Walk) -> Self {
        let mut moves = Self::new();
        moves.push(shape(cells), to, from, UNCHANGED);
        moves
    }

    fn push(&mut self, shape: Index, to: Walk, from: Walk, change: Change) {
        let begin = self.0[0];
        let end = begin + shape.iter().product::<i64>();
        self.0[0] = end;
        self.0.extend([begin, end, shape[1], shape[2]]);
        self.0.extend(to.into_iter().chain(from).chain(change));
    }
}

fn shape(cells: &Cells) -> Index {
    from_fn(|axis| cells.len(axis))
}

fn packed(cells: &Cells) -> Walk {
    [0, cells.len(1) * cells.len(2), cells.len(2), 1]
}

fn forwards(geometry: &Geometry, cells: &Cells) -> Walk {
    walk(geometry, cells.lo, shape(cells), [1; 3])
}

fn walk(geometry: &Geometry, first: Index, shape: Index, steps: Index) -> Walk {
    let last = from_fn(|axis| first[axis] + (shape[axis] - 1) * steps[axis]);
    assert!(geometry.cells.contains(first) && geometry.cells.contains(last));
    let [i, j, k] = from_fn(|axis| geometry.strides[axis] * steps[axis]);
    [geometry.element(first) - geometry.start, i, j, k]
}

/// The sources themselves along `axis`, and then their images.
fn runs(images: &Images, sources: &Cells, axis: usize) -> Vec<Run> {
    let run = |to, from, len, negate| Run {
        to,
        from,
        step: 1,
        len,
        negate,
    };
    let mut runs: Vec<Run> = Vec::new();
    for image in &images.0[axis] {
        if !sources.range(axis).contains(&image.source) {
            continue;
        }
        if let Some(last) = runs.last_mut()
            && (last.to + last.len, last.negate) == (image.ghost, image.negate)
            && (last.len == 1 || last.from + last.len * last.step == image.source)
        {
            last.step = (image.source - last.from) / last.len;
            last.len += 1;
        } else {
            runs.push(run(image.ghost, image.source, 1, image.negate));
        }
    }
    let first = sources.lo[axis];
    runs.insert(0, run(first, first, sources.len(axis), false));
    runs
}

/// One cell of a table, on the device.
pub(super) struct Move<'k> {
    pub(super) to: Expr<'k, i64>,
    pub(super) from: Expr<'k, i64>,
    change: [Expr<'k, i64>; 3],
}

impl<'k> Move<'k> {
    /// Whether an image has the other sign.
    pub(super) fn negates(&self) -> Expr<'k, bool> {
        self.change[1].ne(0)
    }
}

/// Deals the cells of the table that starts at `table[first]` out among the grid.
pub(super) fn for_each_move<'k>(
    k: Builder<'k>,
    table: Input<'k, i64>,
    first: i64,
    body: impl Fn(Move<'k>),
) {
    k.grid().strided(table.at(first)).for_each(|number| {
        let record = k.repeat_while(
            Expr::constant(first + 1),
            |record| table.at(record + END).le(number),
            |record| record + RECORD,
        );
        let get = |place: i64| table.at(record + place);
        let index = unflatten(number - get(BEGIN), get(ROWS), get(WIDTH));
        let element = |walk: i64| {
            let along = |axis: usize| index[axis] * get(walk + 1 + axis as i64);
            get(walk) + along(0) + along(1) + along(2)
        };
        body(Move {
            to: element(TO),
            from: element(FROM),
            change: [0, 1, 2].map(|place| get(CHANGE + place)),
        });
    });
}

pub(super) fn kernel<W: Integer>(k: Builder<'_>) {
    let (field, packed) = (k.output::<W>("field"), k.output::<W>("packed"));
    let start = k.scalar::<i64>("start");
    let (packs, unpacks) = (k.scalar::<bool>("packs"), k.scalar::<bool>("unpacks"));
    for_each_move(k, k.input("table"), 0, |Move { to, from, change }| {
        let [keep, flip, add] = change.map(Expr::cast::<W>);
        let bits = k.branch(unpacks, || packed.at(from), || field.at(start + from));
        let bits = ((bits & keep) ^ flip) + add;
        k.branch(
            packs,
            || packed.store(to, bits),
            || field.store(start + to, bits),
        );
    });
}

/// Which side of the moves, if any, is a packed box instead of the field.
#[derive(Debug)]
pub(super) enum Packing<'a> {
    None,
    Into(&'a mut CudaBuffer<u8>),
    From(&'a mut CudaBuffer<u8>),
}

/// Keeps the tables on the card, so that each is uploaded once.
#[derive(Debug)]
pub(super) struct Mover {
    tables: HashMap<Moves, SharedTensor<i64>>,
    nothing: CudaBuffer<u8>,
}

impl Mover {
    pub(super) fn new(card: &Cuda) -> Result<Self> {
        Ok(Self {
            tables: HashMap::new(),
            nothing: card.allocate(0)?,
        })
    }

    /// `moves` must have been made for `buffer`, and for this way of `packing`.
    pub(super) fn apply(
        &mut self,
        routines: &Routines,
        buffer: &mut Buffer,
        moves: Moves,
        packing: Packing<'_>,
    ) -> Result<()> {
        let (cells, word) = (moves.cells(), word(buffer.ty));
        if cells == 0 {
            return Ok(());
        }
        let table = match self.tables.entry(moves) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let table = SharedTensor::from_slice(new.key().0.len(), &new.key().0)?;
                new.insert(table)
            }
        };
        let (packed, packs, unpacks) = match packing {
            Packing::None => (&mut self.nothing, false, false),
            Packing::Into(packed) => (packed, true, false),
            Packing::From(packed) => (packed, false, true),
        };
        assert!(!(packs || unpacks) || packed.len() as u64 == cells * word.size() as u64);
        let kernel = routines.get(Routine::Move(word.size()))?;
        let launch = (kernel.launch().with("table", &*table)?)
            .with("start", buffer.geometry.start)?
            .with("field", View::from(&mut buffer.tensor).cast(word))?
            .with("packed", View::from(packed).cast(word))?
            .with("packs", packs)?
            .with("unpacks", unpacks)?;
        // SAFETY: `walk` checked each box against the field, and a packed box has the right size.
        unsafe { routines.queue(launch, cells) }
    }
}
