//! Halo exchange: a reusable plan, and its two phases.

mod halo;
mod on_arrays;
mod route;
mod runs;
mod schedule;

use std::fmt::{self, Write};

pub use self::halo::Halo;
pub use self::on_arrays::Pending;
use self::on_arrays::Wraps;
use self::route::{Direction, Route};
pub use self::schedule::{LocalCopy, Schedule, Transfer};
use crate::{Decomposition, Error, Result, World};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Idle,
    Started,
    /// An error or a panic cut a phase short, so the ranks are out of step.
    Broken,
}

/// Fills the halos of a list of arrays, in one message a peer, as often as needed.
///
/// Making a plan is collective, and every rank must use it equally often. It then allocates
/// nothing, talks only to its neighbours, and can be dropped at any time. Several plans may be in
/// flight at once.
///
/// ```
/// use halocline_domain::{Decomposition, Error, ExchangePlan, Halo, Layout, launch_threads};
/// use ndarray::array;
///
/// let halves = launch_threads(2, |world| {
///     let grid = Decomposition::new(&[4], 2)?.with_periodic(&[true])?;
///     let mut u = if world.is_root() { array![0, 1, 2, 0] } else { array![0, 3, 4, 0] };
///     let halo = Halo::of(&Layout::cells("u", &grid, 1), &u);
///     ExchangePlan::new(world, &grid, &[halo])?.exchange(&mut u)?;
///     Ok::<_, Error>(u)
/// })?;
/// assert_eq!(halves, [array![4, 1, 2, 3], array![2, 3, 4, 1]]);
/// # Ok::<_, Error>(())
/// ```
pub struct ExchangePlan {
    route: Route,
    element_sizes: Vec<usize>,
    wraps: Wraps,
    schedule: Schedule,
    phase: Phase,
}

impl ExchangePlan {
    /// Plans the exchange of `halos`. Collective.
    ///
    /// # Errors
    ///
    /// The same on all ranks: if they pass different arguments, the grid is split for another
    /// number of ranks, [`Schedule::new`] fails on any, or one has no memory for its buffers.
    pub fn new(world: &World, grid: &Decomposition, halos: &[Halo]) -> Result<Self> {
        let description = fmt::from_fn(|f| {
            write!(f, "{grid}")?;
            halos
                .iter()
                .try_for_each(|halo| f.write_char('\n').and_then(|()| write!(f, "{halo}")))
        });
        world.require_same("an exchange plan", description)?;
        let schedule = world.agree_typed(
            grid.check_fits(world)
                .and_then(|()| Schedule::new(grid, world.rank(), halos)),
        )?;
        Ok(Self {
            route: world.agree_typed(Route::new(world, &schedule))?,
            element_sizes: halos.iter().map(|halo| halo.element_size).collect(),
            wraps: Wraps::new(schedule.copies()),
            schedule,
            phase: Phase::Idle,
        })
    }

    /// What this rank sends, receives and copies.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// How many of [`Schedule::messages`] go through memory that is shared with the peer.
    pub fn shared_messages(&self) -> usize {
        self.route.shared(self.schedule.sends())
    }

    /// Starts an exchange for a caller that does its own packing, say on a GPU.
    ///
    /// `pack` is called for each of [`Schedule::sends`] in order, and fills a buffer of
    /// [`Transfer::bytes`] that is aligned to 16. The order of the elements in it is the caller's
    /// choice: the peer's box has the same shape. The caller also makes the [`Schedule::copies`].
    ///
    /// # Errors
    ///
    /// If the last exchange with this plan is unfinished, or failed.
    pub fn start_with(&mut self, mut pack: impl FnMut(&Transfer, &mut [u8])) -> Result<()> {
        self.enter(Phase::Idle)?;
        self.route
            .start(&self.schedule, Direction::ToGhosts, &mut pack);
        self.phase = Phase::Started;
        Ok(())
    }

    /// Waits for the exchange that [`Self::start_with`] began, and calls `unpack` for each of
    /// [`Schedule::receives`] in order, with the bytes that the peer packed, aligned to 16.
    ///
    /// # Errors
    ///
    /// If no exchange has been started. Also if the [wait fails](crate::World#errors), after which
    /// the plan refuses further use.
    pub fn finish_with(&mut self, mut unpack: impl FnMut(&Transfer, &[u8])) -> Result<()> {
        self.enter(Phase::Started)?;
        self.route
            .finish(&self.schedule, Direction::ToGhosts, &mut unpack)?;
        self.phase = Phase::Idle;
        Ok(())
    }

    /// Checks the phase, and leaves the plan broken until the caller has succeeded.
    fn enter(&mut self, expected: Phase) -> Result<()> {
        let problem = match self.phase {
            phase if phase == expected => {
                self.phase = Phase::Broken;
                return Ok(());
            }
            Phase::Idle => "no exchange has been started with this plan",
            Phase::Started => "the last exchange with this plan has not been finished",
            Phase::Broken => "an earlier exchange with this plan failed",
        };
        Err(Error::Usage(problem.to_owned()))
    }
}

impl fmt::Debug for ExchangePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExchangePlan")
            .field("schedule", &self.schedule)
            .field("phase", &self.phase)
            .finish_non_exhaustive()
    }
}
