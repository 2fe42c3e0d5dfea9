//! The `Copy` handles that a [`Sim`](crate::Sim) gives out. Each works with its own `Sim` alone.

use std::marker::PhantomData;

/// An entry in one of a simulation's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) sim: u64,
    pub(crate) index: usize,
}

/// A value of type `T` in every cell. Made by [`Sim::field`](crate::Sim::field).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field<T>(pub(crate) Key, pub(crate) PhantomData<T>);

/// A scalar that can change between runs with no recompiling. Made by
/// [`Sim::param`](crate::Sim::param).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param<T>(pub(crate) Key, pub(crate) PhantomData<T>);

/// One time step, of one or more stages. Made by [`Sim::step`](crate::Sim::step) and
/// [`Sim::sequence`](crate::Sim::sequence).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step(pub(crate) Key);

/// A sum, minimum or maximum over the grid, which a stage computes. Made by
/// [`Sim::reduction`](crate::Sim::reduction).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reduction(pub(crate) Key);

/// Points that add time series to a field. Made by [`Sim::sources`](crate::Sim::sources).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sources(pub(crate) Key);

/// Points at which a field is recorded. Made by [`Sim::receivers`](crate::Sim::receivers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Receivers(pub(crate) Key);
