//! The element types that MPI can update atomically, and the updates.

use std::fmt::Debug;
use std::ops::Add;
use std::sync::atomic;

use bytemuck::Pod;
use mpi::datatype::Equivalence;
use mpi::ffi::MPI_Datatype;
use mpi::raw::AsRaw;

/// A primitive integer of up to 64 bits, `f32` or `f64`. This trait is sealed.
#[expect(private_bounds, reason = "seals the trait")]
pub trait Number: Pod + PartialOrd + Add<Output = Self> + Debug + Send + Sync + Primitive {}

/// A primitive integer of up to 64 bits. This trait is sealed.
pub trait Integer: Number {
    /// The atomic type of the same size and sign.
    type Atomic: Debug + Send + Sync + 'static;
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

/// A number of any type, without loss.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Wide {
    Integer(i128),
    Float(f64),
}

impl Wide {
    #[inline]
    pub(crate) fn as_integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Float(value) => value as i128,
        }
    }

    #[inline]
    pub(crate) fn as_float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

pub(crate) trait Primitive: Sized {
    const NAME: &'static str;
    const IS_FLOAT: bool;
    const ONE: Self;
    fn datatype() -> MPI_Datatype;
    fn widen(self) -> Wide;
    /// Rounds a float. Gives `None` for an integer out of range, or the other kind of number.
    fn narrow(wide: Wide) -> Option<Self>;
}

macro_rules! integers {
    ($($int:ident $atomic:ident),*) => {$(
        impl Number for $int {}

        impl Integer for $int {
            type Atomic = atomic::$atomic;
        }

        impl Primitive for $int {
            const NAME: &'static str = stringify!($int);
            const IS_FLOAT: bool = false;
            const ONE: Self = 1;

            #[inline]
            fn datatype() -> MPI_Datatype {
                Self::equivalent_datatype().as_raw()
            }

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

        impl Primitive for $float {
            const NAME: &'static str = stringify!($float);
            const IS_FLOAT: bool = true;
            const ONE: Self = 1.0;

            #[inline]
            fn datatype() -> MPI_Datatype {
                Self::equivalent_datatype().as_raw()
            }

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
