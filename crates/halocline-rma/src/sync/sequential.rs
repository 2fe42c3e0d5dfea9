//! Sections that the ranks run one after the other.

use super::cells::Cells;
use super::opaque_debug;
use crate::algorithm::Turns;
use crate::{Error, Result, Scope};

/// A section that the ranks run one at a time, in rank order.
///
/// Every rank takes one turn a round. A rank goes on as soon as its own turn ends, and rank 0
/// starts the next round only after the last rank has finished this one.
///
/// This orders what ranks write to a file. It cannot order standard output exactly, because the
/// launcher forwards each rank's stream separately.
///
/// ```
/// # let universe = mpi::initialize().unwrap();
/// # halocline_rma::scope(&universe.world(), |scope| {
/// let in_order = halocline_rma::Sequential::new(scope)?;
/// in_order.run(|| println!("first round, rank {}", scope.rank()))?;
///
/// let turn = in_order.enter()?;
/// println!("second round, rank {}", scope.rank());
/// drop(turn);
/// # Ok(()) }).unwrap();
/// ```
pub struct Sequential {
    cells: Cells,
    turns: Turns,
}

impl Sequential {
    /// Makes a section whose first turn is rank 0's. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn new(scope: &Scope) -> Result<Self> {
        Ok(Self {
            cells: Cells::new(scope, "sequential section", "", 0)?,
            turns: Turns::default(),
        })
    }

    /// Waits for this rank's turn, which lasts until the guard is dropped.
    ///
    /// # Errors
    ///
    /// [`Error::AlreadyHeld`] if this rank is in its turn. Also the [common
    /// errors](crate::Error#common-errors).
    pub fn enter(&self) -> Result<Turn<'_>> {
        if self.cells.handle.guards() > 0 {
            return Err(Error::AlreadyHeld("its turn in the sequential section"));
        }
        self.cells
            .take(|| self.turns.begin(&self.cells).map(|()| true))?;
        Ok(Turn { section: self })
    }

    /// Runs `body` in this rank's turn.
    ///
    /// # Errors
    ///
    /// As for [`Self::enter`].
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        let _turn = self.enter()?;
        Ok(body())
    }

    /// Frees the section now. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn free(self) -> Result<()> {
        self.cells.handle.free()
    }
}

opaque_debug!(Sequential);

/// This rank's turn in a [`Sequential`] section. Dropping it lets the next rank in.
#[derive(Debug)]
#[must_use = "the turn ends when this is dropped"]
pub struct Turn<'a> {
    section: &'a Sequential,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Sequential { cells, turns } = self.section;
        cells.handle.end_guard(|| turns.end(cells, cells.ranks()));
    }
}
