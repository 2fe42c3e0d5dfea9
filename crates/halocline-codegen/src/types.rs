//! Element types, at compile time ([`Element`]) and at run time ([`Type`], [`Value`]).

use std::fmt;

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is the Rust type of its name")]
pub enum Type {
    /// Stored as one byte, 0 or 1.
    Bool,
    U8,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Type {
    /// Bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 => 1,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether this is `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub(crate) const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// The least and greatest value of an integer type.
    pub(crate) const fn integer_range(self) -> (i128, i128) {
        let values = 1i128 << (8 * self.size());
        if self.is_signed_integer() {
            (-values / 2, values / 2 - 1)
        } else {
            (0, values - 1)
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U64 => "u64",
            Self::F32 => "f32",
            Self::F64 => "f64",
        })
    }
}

/// One value of any element type. Values are equal when their types and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value {
    ty: Type,
    bits: u64,
}

impl Value {
    /// The value whose bits are the low `ty.size()` bytes of `bits`.
    pub const fn from_bits(ty: Type, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - 8 * ty.size()));
        match ty {
            Type::Bool => Self {
                ty,
                bits: (bits != 0) as u64,
            },
            _ => Self { ty, bits },
        }
    }

    /// Its type.
    pub const fn ty(self) -> Type {
        self.ty
    }

    /// Its bits, zero-extended. Generated code takes scalars in this form.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// The value, if it is a `T`.
    pub fn get<T: Element>(self) -> Option<T> {
        (self.ty == T::TYPE).then(|| T::from_word(self.bits))
    }

    /// Converts to `f64` as `as` does.
    pub fn to_f64(self) -> f64 {
        match self.ty {
            Type::F32 => f32::from_bits(self.bits as u32).into(),
            Type::F64 => f64::from_bits(self.bits),
            _ => self.integer() as f64,
        }
    }

    /// The value of an integer or a bool.
    pub(crate) const fn integer(self) -> i128 {
        match self.ty {
            Type::I32 => self.bits as i32 as i128,
            Type::I64 => self.bits as i64 as i128,
            _ => self.bits as i128,
        }
    }
}

impl<T: Element> From<T> for Value {
    fn from(value: T) -> Self {
        Self::from_bits(T::TYPE, value.to_word())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::Bool => write!(f, "{}", self.bits != 0),
            Type::F32 => write!(f, "{:?}", f32::from_bits(self.bits as u32)),
            Type::F64 => write!(f, "{:?}", f64::from_bits(self.bits)),
            _ => write!(f, "{}", self.integer()),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}_{}", self.ty)
    }
}

pub(crate) mod sealed {
    pub trait Word {
        fn to_word(self) -> u64;
        fn from_word(word: u64) -> Self;
    }
}

/// A type that kernels compute with: `bool`, `u8`, `i32`, `u32`, `i64`, `u64`, `f32` or `f64`.
pub trait Element:
    sealed::Word + Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static
{
    /// This type at run time.
    const TYPE: Type;
}

/// An element type with arithmetic: all but `bool`.
pub trait Number: Element {}

/// An element type with `&`, `|`, `^` and `!`: `bool` and the integers.
pub trait Logical: Element {}

/// An integer element type. Arithmetic wraps, `x / 0` is 0 and `x % 0` is `x`.
pub trait Integer: Number + Logical {}

/// `f32` or `f64`.
pub trait Float: Number + Into<f64> {
    /// Rounds once to this type.
    fn from_f64(value: f64) -> Self;
}

macro_rules! element {
    ($rust:ty, $ty:ident, $to:expr, $from:expr, $($marker:ident),*) => {
        impl sealed::Word for $rust {
            fn to_word(self) -> u64 {
                $to(self)
            }
            fn from_word(word: u64) -> Self {
                $from(word)
            }
        }
        impl Element for $rust {
            const TYPE: Type = Type::$ty;
        }
        $(impl $marker for $rust {})*
    };
    ($rust:ty, $ty:ident) => {
        element!($rust, $ty, |x| x as u64, |w| w as $rust, Number, Logical, Integer);
    };
}

element!(bool, Bool, u64::from, |w| w != 0, Logical);
element!(u8, U8);
element!(i32, I32);
element!(u32, U32);
element!(i64, I64);
element!(u64, U64);
element!(
    f32,
    F32,
    |x: f32| u64::from(x.to_bits()),
    |w| f32::from_bits(w as u32),
    Number
);
element!(f64, F64, f64::to_bits, f64::from_bits, Number);

impl Float for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}
