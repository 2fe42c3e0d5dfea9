//! The element types of files and of fields, and the conversions from the one to the other.

use std::fmt;

use bytemuck::Pod;

use crate::formats::error::Cause;

/// An element type that a file may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dtype {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

/// Each type with its kind letter, size in bytes and name in NumPy, in the order of the variants.
const DTYPES: [(Dtype, char, usize, &str); 12] = [
    (Dtype::Bool, 'b', 1, "bool"),
    (Dtype::I8, 'i', 1, "int8"),
    (Dtype::I16, 'i', 2, "int16"),
    (Dtype::I32, 'i', 4, "int32"),
    (Dtype::I64, 'i', 8, "int64"),
    (Dtype::U8, 'u', 1, "uint8"),
    (Dtype::U16, 'u', 2, "uint16"),
    (Dtype::U32, 'u', 4, "uint32"),
    (Dtype::U64, 'u', 8, "uint64"),
    (Dtype::F16, 'f', 2, "float16"),
    (Dtype::F32, 'f', 4, "float32"),
    (Dtype::F64, 'f', 8, "float64"),
];

/// How NumPy marks this machine's byte order, and the other one.
const ORDERS: (char, char) = if cfg!(target_endian = "little") {
    ('<', '>')
} else {
    ('>', '<')
};

impl Dtype {
    /// Reads a type string such as `<f8`. The flag says whether the byte order is not ours.
    pub(super) fn parse(descr: &str) -> Result<(Self, bool), Cause> {
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        if let Some(row) = DTYPES
            .iter()
            .find(|row| code == format!("{}{}", row.1, row.2))
        {
            return Ok((row.0, descr.starts_with(ORDERS.1)));
        }
        let what = match code.chars().next() {
            Some('O') => "Python objects",
            Some('c') => "complex numbers",
            Some('S' | 'U' | 'a') => "strings",
            Some('M' | 'm') => "dates or durations",
            Some('V') => "structured records",
            _ if matches!(code, "f12" | "f16") => "long doubles, whose layout differs by machine",
            _ => "values of an unknown type",
        };
        Err(Cause::Unsupported(format!("{what} (dtype {descr:?})")))
    }

    /// The type string in this machine's byte order.
    pub(super) fn descr(self) -> String {
        let (_, kind, size, _) = DTYPES[self as usize];
        format!("{}{kind}{size}", if size == 1 { '|' } else { ORDERS.0 })
    }

    pub(super) fn size(self) -> usize {
        DTYPES[self as usize].2
    }

    pub(super) fn name(self) -> &'static str {
        DTYPES[self as usize].3
    }

    /// Whether every value of this type fits `T`.
    pub(super) fn always_fits<T: Stored>(self) -> bool {
        let unused_bits = 64 - 8 * self.size();
        let hardest = match DTYPES[self as usize].1 {
            'b' => [Value::Unsigned(0), Value::Unsigned(1)],
            'i' => [i64::MIN, i64::MAX].map(|end| Value::Signed(end >> unused_bits)),
            'u' => [0, u64::MAX >> unused_bits].map(Value::Unsigned),
            _ if self == Self::F64 => [0.5, f64::MAX].map(Value::Double),
            _ => [0.5, f32::MAX].map(Value::Single),
        };
        hardest.into_iter().all(|value| T::convert(value).is_some())
    }

    /// Converts `bytes`, in this machine's byte order, or returns the first value that does not fit
    /// and its position.
    pub(super) fn convert<T: Stored>(
        self,
        bytes: &[u8],
        cells: &mut [T::Cell],
    ) -> Result<(), (usize, Value)> {
        macro_rules! each {
            ($source:ty, $variant:ident) => {
                each::<T, _>(bytes, cells, |b| {
                    Value::$variant(<$source>::from_ne_bytes(b).into())
                })
            };
        }
        match self {
            Self::Bool => each::<T, 1>(bytes, cells, |[b]| Value::Unsigned((b != 0).into())),
            Self::I8 => each!(i8, Signed),
            Self::I16 => each!(i16, Signed),
            Self::I32 => each!(i32, Signed),
            Self::I64 => each!(i64, Signed),
            Self::U8 => each!(u8, Unsigned),
            Self::U16 => each!(u16, Unsigned),
            Self::U32 => each!(u32, Unsigned),
            Self::U64 => each!(u64, Unsigned),
            Self::F16 => each::<T, 2>(bytes, cells, |b| Value::Single(widen_half(b))),
            Self::F32 => each!(f32, Single),
            Self::F64 => each!(f64, Double),
        }
    }
}

fn each<T: Stored, const SIZE: usize>(
    bytes: &[u8],
    cells: &mut [T::Cell],
    decode: impl Fn([u8; SIZE]) -> Value,
) -> Result<(), (usize, Value)> {
    for (position, (&item, cell)) in bytes.as_chunks().0.iter().zip(cells).enumerate() {
        let value = decode(item);
        *cell = T::convert(value).ok_or((position, value))?;
    }
    Ok(())
}

/// The value of an IEEE half-precision float. Its exponent has 5 bits, biased by 15.
#[inline]
fn widen_half(bytes: [u8; 2]) -> f32 {
    let bits = u32::from(u16::from_ne_bytes(bytes));
    let (sign, exponent, fraction) = (bits >> 15, (bits >> 10) & 0x1f, bits & 0x3ff);
    let magnitude = match exponent {
        0 => (fraction as f32 / (1 << 24) as f32).to_bits(),
        0x1f => f32::INFINITY.to_bits() | (fraction << 13),
        _ => ((exponent + 127 - 15) << 23) | (fraction << 13),
    };
    f32::from_bits((sign << 31) | magnitude)
}

/// A value from a file, not yet rounded. An `f32` stays one, to keep the bits of its NaNs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
}

impl Value {
    /// The value as an integer of type `I`, if it is exactly one.
    #[inline]
    fn whole<I: TryFrom<i128>>(self) -> Option<I> {
        let of_float = |float: f64| (float as i128 as f64 == float).then_some(float as i128);
        let wide = match self {
            Self::Signed(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            Self::Single(value) => of_float(value.into())?,
            Self::Double(value) => of_float(value)?,
        };
        I::try_from(wide).ok()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
        }
    }
}

/// An element type that a field may have.
pub(crate) trait Stored {
    /// What a cell is in memory.
    type Cell: Pod;
    /// What it is saved as, byte for byte.
    const DTYPE: Dtype;
    /// Its name in messages.
    const NAME: &'static str;

    /// The cell for `value`, if it fits. Floats round once; integers take only what is exact.
    fn convert(value: Value) -> Option<Self::Cell>;
}

impl Stored for f64 {
    type Cell = Self;
    const DTYPE: Dtype = Dtype::F64;
    const NAME: &'static str = "f64";

    #[inline]
    fn convert(value: Value) -> Option<Self> {
        Some(match value {
            Value::Signed(value) => value as Self,
            Value::Unsigned(value) => value as Self,
            Value::Single(value) => value.into(),
            Value::Double(value) => value,
        })
    }
}

impl Stored for f32 {
    type Cell = Self;
    const DTYPE: Dtype = Dtype::F32;
    const NAME: &'static str = "f32";

    #[inline]
    fn convert(value: Value) -> Option<Self> {
        match value {
            Value::Signed(value) => Some(value as Self),
            Value::Unsigned(value) => Some(value as Self),
            Value::Single(value) => Some(value),
            Value::Double(value) => {
                Some(value as Self).filter(|v| v.is_finite() == value.is_finite())
            }
        }
    }
}

macro_rules! integers {
    ($($integer:ident: $dtype:ident),*) => {$(
        impl Stored for $integer {
            type Cell = Self;
            const DTYPE: Dtype = Dtype::$dtype;
            const NAME: &'static str = stringify!($integer);

            #[inline]
            fn convert(value: Value) -> Option<Self> {
                value.whole()
            }
        }
    )*};
}

integers!(u8: U8, i32: I32, u32: U32, i64: I64, u64: U64);

/// The element type of masks: a byte that is 0 or 1, saved as NumPy's `bool`.
#[derive(Debug)]
pub(crate) enum Mask {}

impl Stored for Mask {
    type Cell = u8;
    const DTYPE: Dtype = Dtype::Bool;
    const NAME: &'static str = "a mask, which holds only 0 and 1";

    #[inline]
    fn convert(value: Value) -> Option<u8> {
        value.whole().filter(|&byte| byte <= 1)
    }
}
