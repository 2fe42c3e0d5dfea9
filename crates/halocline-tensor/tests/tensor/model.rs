//! A state machine: random operations and failures on the host and two devices, against a vector.
//!
//! The model also knows which places hold the latest values, and from that the fewest transfers
//! that each operation can make.

use std::ops::Range;

use halocline_tensor::ndarray::{ArrayViewMutD, Slice};
use halocline_tensor::{Buffer, Device, Error, Host, Region, Result, SharedTensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const HOST: usize = 0;
const SHAPES: [&[usize]; 7] = [
    &[2, 3, 4],
    &[24],
    &[2, 2, 3, 2],
    &[5, 3],
    &[],
    &[0],
    &[0, 5],
];

/// Two devices, and the means to make them fail.
pub struct Rig<D> {
    pub devices: [D; 2],
    /// Whether there is a direct route from the first to the second, and back.
    pub direct: [bool; 2],
    /// Makes one of the coming device operations fail, after this many have passed.
    pub arm: fn(u32),
    /// Withdraws the failure, and says whether it took place.
    pub disarm: fn() -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Read,
    ReadWrite,
    WriteOnly,
    Fill,
    ReadRegion,
    WriteRegion,
    Prefetch,
    MoveTo,
    Release,
    Discard,
    Invalidate,
    Reshape,
    Resize,
}
use Operation::*;

#[derive(Clone, Debug)]
struct Step {
    operation: Operation,
    place: usize,
    /// Chooses the values, the shape and the region.
    seed: u64,
    fail_after: Option<u32>,
}

impl Step {
    fn values(&self, len: usize) -> Vec<u64> {
        (0..len as u64).map(|i| self.seed ^ i).collect()
    }

    fn shape(&self) -> &'static [usize] {
        SHAPES[self.seed as usize % SHAPES.len()]
    }

    fn ranges(&self, dims: &[usize]) -> Vec<Range<usize>> {
        let range = |(&n, &[a, b]): (&usize, &[u8; 2])| {
            let start = usize::from(a) % n.max(1);
            start..n - usize::from(b) % (n - start).max(1)
        };
        let bytes = self.seed.to_le_bytes();
        dims.iter().zip(bytes.as_chunks().0).map(range).collect()
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let keeping = [
        Read,
        ReadWrite,
        WriteOnly,
        Fill,
        ReadRegion,
        WriteRegion,
        Prefetch,
        MoveTo,
        Release,
        Reshape,
    ];
    let operation = prop_oneof![
        9 => proptest::sample::select(keeping.to_vec()),
        1 => proptest::sample::select(vec![Discard, Invalidate, Resize]),
    ];
    let failure =
        prop_oneof![4 => Just(None), 1 => (0..4u32).prop_map(Some), 1 => (4..32u32).prop_map(Some)];
    let step = (operation, 0..3usize, any::<u64>(), failure).prop_map(
        |(operation, place, seed, fail_after)| Step {
            operation,
            place,
            seed,
            fail_after,
        },
    );
    proptest::collection::vec(step, 1..40)
}

#[derive(Clone, Debug)]
struct Model {
    dims: Vec<usize>,
    values: Vec<u64>,
    /// Made by `zeros` and not written since.
    untouched: bool,
    current: [bool; 3],
    allocated: [bool; 3],
    /// The count and the bytes.
    transfers: (u64, u64),
}

impl Model {
    fn is_written(&self) -> bool {
        self.untouched || self.current.contains(&true)
    }

    fn transfer(&mut self, len: usize) {
        self.transfers.0 += u64::from(len > 0);
        self.transfers.1 += 8 * len as u64;
    }

    fn bring(&mut self, place: usize, direct: [bool; 2]) -> Option<()> {
        self.is_written().then_some(())?;
        if !self.current[place] && !self.untouched {
            // If the host is stale, the other device holds the values.
            if place != HOST && !self.current[HOST] && !direct[2 - place] {
                self.bring(HOST, direct)?;
            }
            self.transfer(self.values.len());
        }
        (self.current[place], self.allocated[place]) = (true, true);
        Some(())
    }

    fn write(&mut self, place: usize, values: Vec<u64>) {
        (self.values, self.untouched, self.current) = (values, false, [false; 3]);
        (self.current[place], self.allocated[place]) = (true, true);
    }

    fn free(&mut self, place: usize) {
        (self.current[place], self.allocated[place]) = (false, false);
    }

    /// The flat indices of a box, by way of `ndarray`.
    fn indices(&self, ranges: &[Range<usize>]) -> Vec<usize> {
        let mut all: Vec<usize> = (0..self.values.len()).collect();
        let array = ArrayViewMutD::from_shape(&self.dims[..], &mut all).unwrap();
        let part = array.slice_each_axis(|it| Slice::from(ranges[it.axis.0].clone()));
        part.iter().copied().collect()
    }

    /// What the step must show, or `None` if it must be refused.
    fn apply(&mut self, step: &Step, direct: [bool; 2]) -> Option<Vec<u64>> {
        let (place, len) = (step.place, self.values.len());
        let mut seen = Vec::new();
        match step.operation {
            Read | ReadWrite => {
                self.bring(place, direct)?;
                seen = self.values.clone();
                if step.operation == ReadWrite {
                    self.write(place, step.values(len));
                }
            }
            WriteOnly => self.write(place, step.values(len)),
            Fill => self.write(place, vec![step.seed; len]),
            ReadRegion => {
                self.is_written().then_some(())?;
                let indices = self.indices(&step.ranges(&self.dims));
                seen.extend(indices.iter().map(|&i| self.values[i]));
                if !self.current[HOST] && !self.untouched {
                    self.transfer(indices.len());
                }
            }
            WriteRegion => {
                self.bring(place, direct)?;
                let indices = self.indices(&step.ranges(&self.dims));
                let mut values = self.values.clone();
                (indices.iter().zip(step.values(len))).for_each(|(&i, value)| values[i] = value);
                self.write(place, values);
                self.transfer(if place == HOST { 0 } else { indices.len() });
            }
            Prefetch => self.bring(place, direct)?,
            MoveTo => {
                self.bring(place, direct)?;
                (1..3).for_each(|other| self.free((place + other) % 3));
            }
            Release => {
                let was_written = self.is_written();
                self.free(place);
                (self.is_written() == was_written).then_some(())?;
            }
            Discard => self.free(place),
            Invalidate => (self.untouched, self.current) = (false, [false; 3]),
            Reshape => {
                (step.shape().iter().product::<usize>() == len).then_some(())?;
                self.dims = step.shape().to_vec();
            }
            Resize => {
                self.dims = step.shape().to_vec();
                self.values.resize(self.dims.iter().product(), 0);
                (self.untouched, self.current) = (false, [false; 3]);
                if self.values.len() != len {
                    self.allocated = [false; 3];
                }
            }
        }
        Some(seen)
    }
}

/// The test's own look at a buffer, which no tensor counts.
fn contents(buffer: &impl Buffer<u64>, len: usize) -> Vec<u64> {
    let mut values = vec![0; len];
    buffer.download(&Region::whole(len), &mut values).unwrap();
    values
}

/// Does the step. It calls `settle` before it uses a lent buffer, which must not fail.
fn perform(
    tensor: &mut SharedTensor<u64>,
    device: &impl Device,
    step: &Step,
    mut settle: impl FnMut(),
) -> Result<Vec<u64>> {
    let (len, ranges) = (tensor.size(), step.ranges(tensor.shape().dims()));
    let region_len = ranges.iter().map(Range::len).product();
    let mut seen = Vec::new();
    match step.operation {
        Read => {
            let buffer = tensor.read(device)?;
            settle();
            seen = contents(buffer, len);
        }
        ReadWrite => {
            let buffer = tensor.read_write(device)?;
            settle();
            seen = contents(buffer, len);
            buffer.upload(&Region::whole(len), &step.values(len))?;
        }
        WriteOnly => {
            let is_new = !tensor.is_allocated(device);
            let buffer = tensor.write_only(device)?;
            settle();
            assert!(!is_new || contents(buffer, len) == vec![0; len]);
            buffer.upload(&Region::whole(len), &step.values(len))?;
        }
        Fill => tensor.fill(device, step.seed)?,
        ReadRegion => {
            seen = vec![1; region_len];
            tensor.read_region(&ranges, &mut seen)?;
        }
        WriteRegion => tensor.write_region(device, &ranges, &step.values(region_len))?,
        Prefetch => tensor.prefetch(device)?,
        MoveTo => tensor.move_to(device)?,
        Release => tensor.release(device)?,
        Discard => tensor.discard(device),
        Invalidate => tensor.invalidate(),
        Reshape => tensor.reshape(step.shape())?,
        Resize => tensor.resize(step.shape())?,
    }
    Ok(seen)
}

fn check_place(tensor: &SharedTensor<u64>, device: &impl Device, model: &Model, place: usize) {
    assert_eq!(tensor.is_current(device), model.current[place], "{device}");
    assert_eq!(
        tensor.is_allocated(device),
        model.allocated[place],
        "{device}"
    );
}

fn check_values(tensor: &SharedTensor<u64>, device: &impl Device, model: &Model) {
    if tensor.is_current(device) {
        let held = contents(tensor.read(device).unwrap(), tensor.size());
        assert_eq!(held, model.values, "{device}");
    }
}

impl<D: Device> Rig<D> {
    /// Runs `cases` random sequences from a fixed seed.
    pub fn check(&self, cases: u32) {
        let mut runner = TestRunner::new(Config {
            cases,
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..Config::default()
        });
        let result = runner.run(&(any::<bool>(), steps()), |(zeros, steps)| {
            self.run(zeros, &steps);
            Ok(())
        });
        result.unwrap_or_else(|failure| panic!("{failure}"));
    }

    fn run(&self, zeros: bool, steps: &[Step]) {
        let make = if zeros {
            SharedTensor::zeros
        } else {
            SharedTensor::new
        };
        let mut tensor = make(SHAPES[0]).unwrap();
        let mut model = Model {
            dims: SHAPES[0].to_vec(),
            values: vec![0; tensor.size()],
            untouched: zeros,
            current: [false; 3],
            allocated: [false; 3],
            transfers: (0, 0),
        };
        for step in steps {
            let has_failed = self.step(&mut tensor, &mut model, step);
            assert_eq!(tensor.shape().dims(), model.dims);
            assert_eq!(tensor.is_written(), model.is_written());
            check_place(&tensor, &Host, &model, HOST);
            check_place(&tensor, &self.devices[0], &model, 1);
            check_place(&tensor, &self.devices[1], &model, 2);
            // Looking waits for queued work, so doing it after every step would hide lost fences.
            if has_failed || std::ptr::eq(step, &steps[steps.len() - 1]) {
                check_values(&tensor, &Host, &model);
                (self.devices.iter()).for_each(|device| check_values(&tensor, device, &model));
            }
        }
    }

    /// Advances both, and says whether the tensor returned an error.
    fn step(&self, tensor: &mut SharedTensor<u64>, model: &mut Model, step: &Step) -> bool {
        let mut next = model.clone();
        let expected = next.apply(step, self.direct);

        let mut injected = None;
        let mut settle = || _ = injected.get_or_insert_with(self.disarm);
        (self.arm)(step.fail_after.unwrap_or(u32::MAX));
        let outcome = match step.place {
            HOST => perform(tensor, &Host, step, &mut settle),
            place => perform(tensor, &self.devices[place - 1], step, &mut settle),
        };
        settle();

        let transfers = (tensor.transfers().count(), tensor.transfers().bytes());
        match &outcome {
            Ok(seen) => {
                assert_eq!(Some(seen), expected.as_ref());
                assert_eq!(transfers, next.transfers);
                *model = next;
            }
            Err(error) => {
                assert!(expected.is_none() || injected == Some(true), "{error}");
                assert!((model.transfers.0..=next.transfers.0).contains(&transfers.0));
                model.transfers = transfers;
                if let Error::Interrupted(_) = error {
                    assert!(matches!(step.operation, Fill | WriteRegion));
                    assert!(std::mem::take(&mut model.current[step.place]));
                }
            }
        }
        outcome.is_err()
    }
}
