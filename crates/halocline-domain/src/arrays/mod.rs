//! Lists of `ndarray` arrays of mixed types, as one call takes them.

mod loops;
mod raw;

use std::slice;

use bytemuck::Pod;
use ndarray::{Array, ArrayBase, ArrayRef, ArrayViewMut, DataMut, Dimension};

use self::raw::Arithmetic;
pub(crate) use self::raw::{Adding, Copying, Raw};
use crate::domain::Collector;
use crate::{Block, Result};

/// Reaches the arrays of a list one at a time, with no allocation.
pub(crate) trait List<K> {
    /// The array after `skip` others. If there are too few, `skip` goes down by their number.
    fn nth(&mut self, skip: &mut usize) -> Option<Raw<'_, K>>;
}

/// One array of [`Pod`] elements with any strides, or several.
///
/// It is implemented for `&mut` to an array or a view, for tuples of up to eight `Arrays`, whose
/// element types and dimensions may differ, and for slices, `Vec`s and fixed arrays of them:
/// `&mut u`, `(&mut u, &mut mask)`, `&mut populations`. Nested lists count in reading order.
///
/// This trait is sealed.
#[expect(private_bounds, reason = "seals the trait")]
pub trait Arrays: List<Copying> {
    /// The same list, of mutable views.
    type Views<'a>
    where
        Self: 'a;

    /// The same list, of arrays that own their elements.
    type Gathered;

    // Other crates cannot call these, since they cannot make the arguments.
    #[doc(hidden)]
    fn owned_views(&mut self, blocks: &mut Blocks) -> Self::Views<'_>;

    #[doc(hidden)]
    fn gather_each(&self, collector: &mut Collector) -> Result<Option<Self::Gathered>>;

    #[doc(hidden)]
    fn scatter_each(
        &mut self,
        whole: Option<&Self::Gathered>,
        collector: &mut Collector,
    ) -> Result<()>;
}

/// [`Arrays`] whose elements have `+=`. This trait is sealed.
#[expect(private_bounds, reason = "seals the trait")]
pub trait Addable: Arrays + List<Adding> {}
impl<A: Arrays + List<Adding> + ?Sized> Addable for A {}

/// The blocks of the arrays of a list, in order.
#[derive(Debug)]
pub struct Blocks<'a>(slice::Iter<'a, Block>);

impl<'a> Blocks<'a> {
    pub(crate) fn new(blocks: &'a [Block]) -> Self {
        Self(blocks.iter())
    }
}

/// The number of arrays in `list`.
pub(crate) fn count<K>(list: &mut impl List<K>) -> usize {
    let mut skip = usize::MAX;
    list.nth(&mut skip);
    usize::MAX - skip
}

/// Array `index` of a list that has been counted.
pub(crate) fn get<K>(list: &mut impl List<K>, mut index: usize) -> Raw<'_, K> {
    list.nth(&mut index).expect("the list was counted")
}

impl<T: Pod, D: Dimension, K: Arithmetic<T>> List<K> for ArrayRef<T, D> {
    fn nth(&mut self, skip: &mut usize) -> Option<Raw<'_, K>> {
        if *skip == 0 {
            return Some(Raw::new(self));
        }
        *skip -= 1;
        None
    }
}

impl<T: Pod, D: Dimension> Arrays for ArrayRef<T, D> {
    type Views<'a>
        = ArrayViewMut<'a, T, D>
    where
        Self: 'a;
    type Gathered = Array<T, D>;

    fn owned_views(&mut self, blocks: &mut Blocks) -> Self::Views<'_> {
        blocks
            .0
            .next()
            .and_then(|block| block.view_mut(self).ok())
            .expect("the list was checked")
    }

    fn gather_each(&self, collector: &mut Collector) -> Result<Option<Array<T, D>>> {
        collector.gather(self)
    }

    fn scatter_each(
        &mut self,
        whole: Option<&Array<T, D>>,
        collector: &mut Collector,
    ) -> Result<()> {
        collector.scatter(whole.map(|whole| &**whole), self)
    }
}

/// Implements both traits for a type that dereferences to a list.
macro_rules! forward {
    ([$($generics:tt)*] $from:ty => $to:ty) => {
        impl<K, $($generics)*> List<K> for $from where $to: List<K> {
            fn nth(&mut self, skip: &mut usize) -> Option<Raw<'_, K>> {
                <$to>::nth(self, skip)
            }
        }

        impl<$($generics)*> Arrays for $from where $to: Arrays {
            type Views<'a> = <$to as Arrays>::Views<'a> where Self: 'a;
            type Gathered = <$to as Arrays>::Gathered;

            fn owned_views(&mut self, blocks: &mut Blocks) -> Self::Views<'_> {
                <$to>::owned_views(self, blocks)
            }

            fn gather_each(&self, collector: &mut Collector) -> Result<Option<Self::Gathered>> {
                <$to>::gather_each(self, collector)
            }

            fn scatter_each(&mut self, whole: Option<&Self::Gathered>, collector: &mut Collector) -> Result<()> {
                <$to>::scatter_each(self, whole, collector)
            }
        }
    };
}
forward!([T: Pod, S: DataMut<Elem = T>, D: Dimension] ArrayBase<S, D, T> => ArrayRef<T, D>);
forward!([A: ?Sized] &mut A => A);
forward!([A] Vec<A> => [A]);
forward!([A, const N: usize] [A; N] => [A]);

impl<K, A: List<K>> List<K> for [A] {
    fn nth(&mut self, skip: &mut usize) -> Option<Raw<'_, K>> {
        self.iter_mut().find_map(|item| item.nth(skip))
    }
}

impl<A: Arrays> Arrays for [A] {
    type Views<'a>
        = Vec<A::Views<'a>>
    where
        Self: 'a;
    type Gathered = Vec<A::Gathered>;

    fn owned_views(&mut self, blocks: &mut Blocks) -> Self::Views<'_> {
        self.iter_mut()
            .map(|item| item.owned_views(blocks))
            .collect()
    }

    fn gather_each(&self, collector: &mut Collector) -> Result<Option<Self::Gathered>> {
        let items = self
            .iter()
            .map(|item| item.gather_each(collector))
            .collect::<Result<Vec<_>>>()?;
        Ok(items.into_iter().collect())
    }

    fn scatter_each(
        &mut self,
        whole: Option<&Self::Gathered>,
        collector: &mut Collector,
    ) -> Result<()> {
        let mut items = self.iter_mut().enumerate();
        items.try_for_each(|(index, item)| {
            item.scatter_each(whole.and_then(|whole| whole.get(index)), collector)
        })
    }
}

macro_rules! tuple {
    ($($item:ident $index:tt)*) => {
        impl<K, $($item: List<K>),*> List<K> for ($($item,)*) {
            fn nth(&mut self, skip: &mut usize) -> Option<Raw<'_, K>> {
                None$(.or_else(|| self.$index.nth(skip)))*
            }
        }

        impl<$($item: Arrays),*> Arrays for ($($item,)*) {
            type Views<'a> = ($($item::Views<'a>,)*) where Self: 'a;
            type Gathered = ($($item::Gathered,)*);

            fn owned_views(&mut self, blocks: &mut Blocks) -> Self::Views<'_> {
                ($(self.$index.owned_views(blocks),)*)
            }

            fn gather_each(&self, collector: &mut Collector) -> Result<Option<Self::Gathered>> {
                let items = ($(self.$index.gather_each(collector)?,)*);
                Ok(Some(items).and_then(|items| Some(($(items.$index?,)*))))
            }

            fn scatter_each(&mut self, whole: Option<&Self::Gathered>, collector: &mut Collector) -> Result<()> {
                $(self.$index.scatter_each(whole.map(|whole| &whole.$index), collector)?;)*
                Ok(())
            }
        }
    };
}
tuple!(A 0);
tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
tuple!(A 0 B 1 C 2 D 3 E 4);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
