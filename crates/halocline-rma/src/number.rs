//! The element types that MPI can update atomically, and the updates.

use std::fmt::Debug;
use std::sync::atomic;

use bytemuck::Pod;
use mpi::datatype::{Equivalence, SystemDatatype};

/// A primitive integer of up to 64 bits, `f32` or `f64`. This trait is sealed.
pub trait Number: Pod + PartialOrd + Debug + sealed::Sealed {}

/// A primitive integer of up to 64 bits. This trait is sealed.
pub trait Integer: Number {
    /// The atomic type of the same size and sign.
    type Atomic: Sync;
}

/// How an atomic update combines the target's value with the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The operand.
    Replace,
    /// Their sum.
    Sum,
    /// Their product.
    Product,
    /// The smaller.
    Min,
    /// The larger.
    Max,
    /// Bitwise and, for integers.
    BitAnd,
    /// Bitwise or, for integers.
    BitOr,
    /// Bitwise exclusive or, for integers.
    BitXor,
}

pub(crate) mod sealed {
    use std::ops::Add;

    use super::{Equivalence, SystemDatatype};

    /// A number of any type, without loss.
    #[derive(Clone, Copy, Debug)]
    pub enum Wide {
        Integer(i128),
        Float(f64),
    }

    impl Wide {
        #[inline]
        pub fn as_integer(self) -> i128 {
            match self {
                Self::Integer(value) => value,
                Self::Float(value) => value as i128,
            }
        }

        #[inline]
        pub fn as_float(self) -> f64 {
            match self {
                Self::Integer(value) => value as f64,
                Self::Float(value) => value,
            }
        }
    }

    pub trait Sealed: Equivalence<Out = SystemDatatype> + Add<Output = Self> + Sized {
        const NAME: &'static str;
        const IS_FLOAT: bool;
        const ONE: Self;
        fn widen(self) -> Wide;
        /// Rounds a float. Gives `None` for an integer out of range, or the other kind of number.
        fn narrow(wide: Wide) -> Option<Self>;
    }
}

use sealed::Wide;

macro_rules! integers {
    ($($int:ident $atomic:ident),*) => {$(
        impl Number for $int {}

        impl Integer for $int {
            type Atomic = atomic::$atomic;
        }

        impl sealed::Sealed for $int {
            const NAME: &'static str = stringify!($int);
            const IS_FLOAT: bool = false;
            const ONE: Self = 1;

            #[inline]
            fn widen(self) -> Wide {
                Wide::Integer(self as i128)
            }

            #[inline]
            fn narrow(wide: Wide) -> Option<Self> {
                match wide {
                    Wide::Integer(value) => value.try_into().ok(),
                    Wide::Float(_) => None,
                }
            }
        }
    )*};
}

macro_rules! floats {
    ($($float:ident),*) => {$(
        impl Number for $float {}

        impl sealed::Sealed for $float {
            const NAME: &'static str = stringify!($float);
            const IS_FLOAT: bool = true;
            const ONE: Self = 1.0;

            #[inline]
            fn widen(self) -> Wide {
                Wide::Float(self.into())
            }

            #[inline]
            fn narrow(wide: Wide) -> Option<Self> {
                match wide {
                    Wide::Float(value) => Some(value as Self),
                    Wide::Integer(_) => None,
                }
            }
        }
    )*};
}

integers!(i8 AtomicI8, i16 AtomicI16, i32 AtomicI32, i64 AtomicI64, isize AtomicIsize);
integers!(u8 AtomicU8, u16 AtomicU16, u32 AtomicU32, u64 AtomicU64, usize AtomicUsize);
floats!(f32, f64);
