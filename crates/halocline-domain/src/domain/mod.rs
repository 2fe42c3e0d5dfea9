//! A decomposition and the ranks that it is for: collectives on whole distributed arrays.

mod gather;
mod reduce;

pub(crate) use self::gather::Collector;
pub use self::gather::Ghosts;
use crate::{Block, Decomposition, Error, ExchangePlan, Halo, Layout, Result, World};

/// A decomposition that all ranks of a world have agreed on.
///
/// Its collectives on arrays first compare their arguments, so that a difference between ranks, or
/// one array of the wrong shape, is the same error on all.
///
/// ```
/// use halocline_domain::{Decomposition, Domain, Error, Ghosts, Layout, Reduce, launch_threads};
/// use ndarray::{Array2, array};
///
/// launch_threads(4, |world| {
///     let domain = Domain::new(world, Decomposition::new(&[2, 3], world.size())?)?;
///     let layout = Layout::cells("u", domain.decomposition(), 1);
///     let mut u: Array2<f64> = domain.block(&layout)?.zeros()?;
///     let whole = world.is_root().then(|| array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
///     domain.scatter(&layout, whole.as_deref(), &mut u, 0, Ghosts::None)?;
///     assert_eq!(domain.reduce(&layout, &u, Reduce::Sum)?, 21.0);
///     assert_eq!(domain.gather(&layout, &u, 0, Ghosts::None)?, whole);
///     Ok::<_, Error>(())
/// })?;
/// # Ok::<_, Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Domain {
    world: World,
    grid: Decomposition,
}

impl Domain {
    /// Checks that the ranks of `world` hold one decomposition, made for them. Collective.
    ///
    /// # Errors
    ///
    /// If ranks pass different decompositions, or one for another number of ranks.
    pub fn new(world: &World, decomposition: Decomposition) -> Result<Self> {
        world.require_same("a decomposition", &decomposition)?;
        decomposition.check_fits(world)?;
        Ok(Self {
            world: world.clone(),
            grid: decomposition,
        })
    }

    /// The ranks.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// How the grid is cut.
    pub fn decomposition(&self) -> &Decomposition {
        &self.grid
    }

    /// The part of an array that this rank holds.
    ///
    /// # Errors
    ///
    /// As for [`Layout::block`].
    pub fn block(&self, layout: &Layout) -> Result<Block> {
        layout.block(&self.grid, self.world.rank())
    }

    /// Plans the exchange of `halos`, as [`ExchangePlan::new`] does. Collective.
    ///
    /// # Errors
    ///
    /// As for [`ExchangePlan::new`].
    pub fn plan(&self, halos: &[Halo]) -> Result<ExchangePlan> {
        ExchangePlan::new(&self.world, &self.grid, halos)
    }

    /// The ranks whose blocks are in line with this rank's along `axis`, numbered along it. Any
    /// collective on them runs along that axis of the process grid.
    ///
    /// The first call for each axis is collective over the whole domain.
    ///
    /// # Errors
    ///
    /// If the grid has no such axis, or ranks ask for different lines.
    pub fn along(&self, axis: usize) -> Result<World> {
        match self.grid.process_grid().get(axis) {
            Some(&parts) => self.world.line(self.grid.rank_stride(axis), parts),
            None => Err(Error::Usage(format!(
                "there is no axis {axis} in a grid of {} axes",
                self.grid.ndim()
            ))),
        }
    }

    /// Opens a collective `call` on an array of `T`: compares it between ranks, and has `check` look
    /// at this rank's arguments.
    fn begin<T, R>(
        &self,
        call: std::fmt::Arguments,
        layout: &Layout,
        check: impl FnOnce(Block) -> Result<R>,
    ) -> Result<R> {
        let element = std::any::type_name::<T>();
        self.world.require_same(
            "a collective call",
            format_args!("{call} of {element} array {layout}"),
        )?;
        self.world.agree_typed(self.block(layout).and_then(check))
    }
}
