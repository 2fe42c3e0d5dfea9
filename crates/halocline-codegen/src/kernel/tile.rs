//! Tiles: parts of a warp, whose threads exchange values through registers.

use super::statement::{Level, Primitive};
use super::{Block, Builder};
use crate::{Element, Expr, IntoExpr, Number};

/// Consecutive threads of a block: CUDA's `thread_block_tile`. It also has the collectives of
/// [`Group`](super::Group) and [`CopyGroup`](super::CopyGroup).
///
/// All threads of the tile must reach each shuffle, vote and scan together.
#[derive(Clone, Copy, Debug)]
pub struct Tile<'k> {
    pub(super) builder: Builder<'k>,
    pub(super) size: u32,
}

impl<'k> Block<'k> {
    /// This thread's tile when the block is split into tiles of `size`: 1, 2, 4, 8, 16 or 32.
    #[track_caller]
    pub fn tile(self, size: u32) -> Tile<'k> {
        if !size.is_power_of_two() || size > 32 {
            self.0.refuse(format!(
                "a tile has 1, 2, 4, 8, 16 or 32 threads, not {size}"
            ));
            return Tile {
                builder: self.0,
                size: 1,
            };
        }
        Tile {
            builder: self.0,
            size,
        }
    }
}

impl<'k> Tile<'k> {
    /// This thread's number in the tile.
    pub fn thread_rank(self) -> Expr<'k, u32> {
        self.builder
            .accessor(Level::Tile(self.size), "thread_rank", Level::THREAD)
    }

    /// The threads in the tile.
    pub fn num_threads(self) -> Expr<'k, u32> {
        Expr::constant(self.size)
    }

    /// The older name of [`num_threads`](Self::num_threads).
    pub fn size(self) -> Expr<'k, u32> {
        self.num_threads()
    }

    /// This tile's number in the block.
    pub fn meta_group_rank(self) -> Expr<'k, u32> {
        let tile = Level::Tile(self.size);
        self.builder.accessor(tile, "meta_group_rank", tile)
    }

    /// The tiles in the block.
    pub fn meta_group_size(self) -> Expr<'k, u32> {
        self.builder
            .accessor(Level::Tile(self.size), "meta_group_size", Level::Grid)
    }

    /// The `value` of the thread whose rank is `lane`, modulo the tile's size.
    #[track_caller]
    pub fn shfl<T: Element>(self, value: Expr<'k, T>, lane: impl IntoExpr<'k, u32>) -> Expr<'k, T> {
        self.shuffle("shfl", value, lane.into_expr() & (self.size - 1))
    }

    /// The `value` of the thread `distance` ranks lower, or this thread's if there is none.
    #[track_caller]
    pub fn shfl_up<T: Element>(
        self,
        value: Expr<'k, T>,
        distance: impl IntoExpr<'k, u32>,
    ) -> Expr<'k, T> {
        self.shuffle("shfl_up", value, self.within(distance.into_expr()))
    }

    /// The `value` of the thread `distance` ranks higher, or this thread's if there is none.
    #[track_caller]
    pub fn shfl_down<T: Element>(
        self,
        value: Expr<'k, T>,
        distance: impl IntoExpr<'k, u32>,
    ) -> Expr<'k, T> {
        self.shuffle("shfl_down", value, self.within(distance.into_expr()))
    }

    /// The `value` of the thread whose rank is this one's `^ mask`, modulo the tile's size.
    #[track_caller]
    pub fn shfl_xor<T: Element>(
        self,
        value: Expr<'k, T>,
        mask: impl IntoExpr<'k, u32>,
    ) -> Expr<'k, T> {
        self.shuffle("shfl_xor", value, mask.into_expr() & (self.size - 1))
    }

    /// Whether `predicate` holds in any thread of the tile.
    #[track_caller]
    pub fn any(self, predicate: Expr<'k, bool>) -> Expr<'k, bool> {
        self.vote("any", predicate)
    }

    /// Whether `predicate` holds in all threads of the tile.
    #[track_caller]
    pub fn all(self, predicate: Expr<'k, bool>) -> Expr<'k, bool> {
        self.vote("all", predicate)
    }

    /// A bit for each rank in the tile, set where `predicate` holds.
    #[track_caller]
    pub fn ballot(self, predicate: Expr<'k, bool>) -> Expr<'k, u32> {
        self.vote("ballot", predicate)
    }

    /// The values of the threads up to and including this one, combined by the associative `op`.
    #[track_caller]
    pub fn inclusive_scan<T: Element>(
        self,
        mut value: Expr<'k, T>,
        op: impl Fn(Expr<'k, T>, Expr<'k, T>) -> Expr<'k, T>,
    ) -> Expr<'k, T> {
        for distance in (0..self.size.ilog2()).map(|round| 1u32 << round) {
            let lower = self.shfl_up(value, distance);
            value = self
                .thread_rank()
                .ge(distance)
                .select(op(lower, value), value);
        }
        value
    }

    /// The values of the threads before this one, combined by `op`. Rank 0 gets `identity`.
    #[track_caller]
    pub fn exclusive_scan<T: Element>(
        self,
        value: Expr<'k, T>,
        identity: impl IntoExpr<'k, T>,
        op: impl Fn(Expr<'k, T>, Expr<'k, T>) -> Expr<'k, T>,
    ) -> Expr<'k, T> {
        let lower = self.shfl_up(self.inclusive_scan(value, op), 1);
        self.thread_rank().eq(0).select(identity, lower)
    }

    /// The sum of `value` over the threads before this one.
    #[track_caller]
    pub fn prefix_sum<T: Number>(self, value: Expr<'k, T>) -> Expr<'k, T> {
        self.exclusive_scan(value, Expr::constant(T::default()), |a, b| a + b)
    }

    /// The hardware looks at only five bits of a distance.
    fn within(self, distance: Expr<'k, u32>) -> Expr<'k, u32> {
        distance.lt(self.size).select(distance, 0)
    }

    #[track_caller]
    fn shuffle<T: Element>(
        self,
        method: &'static str,
        value: Expr<'k, T>,
        lane: Expr<'k, u32>,
    ) -> Expr<'k, T> {
        let (k, size) = (self.builder, self.size);
        k.compute(
            Primitive::Shuffle { size, method },
            &[k.id(value), k.id(lane)],
        )
    }

    #[track_caller]
    fn vote<T: Element>(self, method: &'static str, predicate: Expr<'k, bool>) -> Expr<'k, T> {
        let (k, size) = (self.builder, self.size);
        k.compute(Primitive::Vote { size, method }, &[k.id(predicate)])
    }
}
