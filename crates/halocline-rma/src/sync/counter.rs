//! The counter.

use std::cell::Cell;
use std::iter::FusedIterator;

use mpi::Rank;

use super::cells::Cells;
use super::opaque_debug;
use crate::number::Wide;
use crate::{Error, Number, Result, Scope};

/// How far an integer counter may move from its start.
///
/// What the ranks share is that distance, as an `i64`, so a draw is one atomic addition and still
/// sees when it leaves the range of `T`. The other half of the `i64` takes up the additions of
/// failed draws, at most one from each rank, so that the distance never wraps.
const REACH: u64 = 1 << 62;

/// A number that all ranks draw from. Each draw returns the value and moves it on by the step.
///
/// ```
/// # let universe = mpi::initialize().unwrap();
/// # halocline_rma::scope(&universe.world(), |scope| {
/// let jobs = halocline_rma::Counter::<usize>::new(scope)?;
/// for job in jobs.below(100) {
///     println!("rank {} does job {}", scope.rank(), job?);
/// }
/// # Ok(()) }).unwrap();
/// ```
///
/// # Running out
///
/// A counter never wraps. An integer one gives the last value of its type, and
/// [`Error::CounterOverflow`] from then on; a 64-bit one also stops 2⁶² from its start. A float one
/// gives that error once the increment no longer changes it, or it is infinite.
pub struct Counter<T = u64> {
    cells: Cells,
    start: T,
    step: T,
    largest_increment: u64,
    has_run_out: Cell<bool>,
}

impl<T: Number> Counter<T> {
    /// Makes a counter on rank 0 that gives 0, 1, 2 and so on. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn new(scope: &Scope) -> Result<Self> {
        Self::builder().build(scope)
    }

    /// Starts from the settings of [`new`](Self::new).
    pub fn builder() -> CounterBuilder<T> {
        CounterBuilder {
            start: T::zeroed(),
            step: T::ONE,
            root: 0,
        }
    }

    /// Returns the value, and adds the step to it.
    ///
    /// # Errors
    ///
    /// [`Error::CounterOverflow`] once the counter has [run out](Self#running-out). Also the
    /// [common errors](crate::Error#common-errors).
    #[inline]
    pub fn draw(&self) -> Result<T> {
        self.advance(Some(self.step))
    }

    /// Returns the value, and adds `increment` in place of the step. This reserves a range.
    ///
    /// # Errors
    ///
    /// As for [`Self::draw`], and unless the increment is finite and, if an integer, within
    /// ±2⁶²/(ranks + 1).
    #[inline]
    pub fn draw_by(&self, increment: T) -> Result<T> {
        check_increment(increment, self.largest_increment)?;
        self.advance(Some(increment))
    }

    /// Returns the value, and leaves it as it is.
    ///
    /// # Errors
    ///
    /// [`Error::CounterOverflow`] once the counter has [run out](Self#running-out). Also the
    /// [common errors](crate::Error#common-errors).
    pub fn peek(&self) -> Result<T> {
        self.advance(None)
    }

    /// Draws without end. The iterator stops after an error.
    pub fn iter(&self) -> Draws<'_, T> {
        Draws {
            counter: Some(self),
            end: None,
        }
    }

    /// Draws until a value is not below `end`. That last draw is used up.
    pub fn below(&self, end: T) -> Draws<'_, T> {
        Draws {
            counter: Some(self),
            end: Some(end),
        }
    }

    /// Frees the counter now. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn free(self) -> Result<()> {
        self.cells.handle.free()
    }

    /// Whether stepping can run out only after it has passed `end`.
    fn runs_out_past(&self, end: T) -> bool {
        let distance = || end.widen().as_integer() - self.start.widen().as_integer();
        !T::IS_FLOAT && self.step > T::zeroed() && distance() <= REACH.into()
    }

    #[inline(always)]
    fn advance(&self, increment: Option<T>) -> Result<T> {
        self.cells.enter()?;
        let value = match self.start.widen() {
            Wide::Integer(_) if self.has_run_out.get() => None,
            Wide::Integer(start) => {
                let increment = increment.map(|increment| increment.widen().as_integer() as i64);
                let distance = self.cells.add_integer(increment)?;
                let value = T::narrow(Wide::Integer(start + i128::from(distance)));
                value.filter(|_| distance.unsigned_abs() <= REACH)
            }
            Wide::Float(_) => {
                let value = self.cells.add_float(increment)?;
                let is_stuck = increment.is_some_and(|by| by != T::zeroed() && value + by == value);
                (is_finite(value) && !is_stuck).then_some(value)
            }
        };
        value.ok_or_else(|| {
            self.has_run_out.set(true);
            Error::CounterOverflow(T::NAME)
        })
    }
}

opaque_debug!(Counter<T>);

fn is_finite<T: Number>(value: T) -> bool {
    value.widen().as_float().is_finite()
}

#[inline]
fn check_increment<T: Number>(increment: T, largest: u64) -> Result<()> {
    let limit = match increment.widen() {
        Wide::Integer(value) if value.unsigned_abs() > largest.into() => {
            format!("within ±{largest}")
        }
        Wide::Float(value) if !value.is_finite() => "finite".into(),
        _ => return Ok(()),
    };
    Err(Error::Usage(format!(
        "a counter's increment must be {limit}, not {increment:?}"
    )))
}

/// The settings of a [`Counter`], from [`Counter::builder`]. All ranks must give the same.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CounterBuilder<T> {
    start: T,
    step: T,
    root: Rank,
}

impl<T: Number> CounterBuilder<T> {
    /// Sets the first value.
    pub fn start(mut self, start: T) -> Self {
        self.start = start;
        self
    }

    /// Sets what a draw adds. It may be negative or zero.
    pub fn step(mut self, step: T) -> Self {
        self.step = step;
        self
    }

    /// Sets the rank whose memory holds the counter.
    pub fn root(mut self, root: Rank) -> Self {
        self.root = root;
        self
    }

    /// Makes the counter. Collective.
    ///
    /// # Errors
    ///
    /// If the root is no rank, the start is not finite, or the step is one that
    /// [`Counter::draw_by`] refuses. Also the [common errors](crate::Error#common-errors).
    pub fn build(self, scope: &Scope) -> Result<Counter<T>> {
        let (Self { start, step, root }, name) = (self, T::NAME);
        scope.state.begin(&format!(
            "a new `{name}` counter from {start:?} by {step:?} on rank {root}"
        ))?;
        scope.state.check_rank(root)?;
        let largest_increment = (REACH - 1) / (scope.size() as u64 + 1);
        check_increment(step, largest_increment)?;
        if !is_finite(start) {
            return Err(Error::Usage(format!("a counter cannot start at {start:?}")));
        }
        let cells = Cells::allocate(scope, "counter", root, 8)?;
        if T::IS_FLOAT {
            cells.initialize(|| cells.add_float(Some(start)).map(drop))?;
        }
        Ok(Counter {
            cells,
            start,
            step,
            largest_increment,
            has_run_out: Cell::new(false),
        })
    }
}

/// The values that this rank draws, from [`Counter::iter`] or [`Counter::below`].
#[derive(Debug)]
#[must_use = "nothing is drawn until the iterator is used"]
pub struct Draws<'a, T> {
    /// `None` once the iterator has ended.
    counter: Option<&'a Counter<T>>,
    end: Option<T>,
}

impl<T: Number> Iterator for Draws<'_, T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        let counter = self.counter.take()?;
        match counter.draw() {
            Ok(value) if self.end.is_none_or(|end| value < end) => {
                self.counter = Some(counter);
                Some(Ok(value))
            }
            Ok(_) => None,
            Err(Error::CounterOverflow(_))
                if self.end.is_some_and(|end| counter.runs_out_past(end)) =>
            {
                None
            }
            Err(error) => Some(Err(error)),
        }
    }
}

impl<T: Number> FusedIterator for Draws<'_, T> {}

impl<'a, T: Number> IntoIterator for &'a Counter<T> {
    type Item = Result<T>;
    type IntoIter = Draws<'a, T>;

    fn into_iter(self) -> Draws<'a, T> {
        self.iter()
    }
}
