//! Floats as integers. Nothing here uses the floating-point unit, so its mode does not matter.

/// What a float is, read from its bits.
pub(super) enum Parts {
    /// `mantissa` times 2 to the `exponent`.
    Finite { mantissa: i64, exponent: i32 },
    /// Which of [`SPECIALS`](super::limbs::SPECIALS) it is: NaN, +∞ or −∞.
    Special(usize),
}

pub(super) trait Format: Copy + bytemuck::Pod + Into<f64> {
    /// Bits of the mantissa, the hidden one included.
    const PRECISION: u32;
    const EXPONENT_BITS: u32;
    /// The exponent of the least subnormal.
    const LEAST: i32;
    /// The unsigned integer of the same width.
    type Bits: Copy + Ord + Into<u64>;
    /// The bits without the sign, and one less than that, where zero wraps round to the top.
    fn magnitudes(self) -> [Self::Bits; 2];
    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
}

/// `f32` or `f64`. This trait is sealed.
#[expect(private_bounds, reason = "seals the trait")]
pub trait Float: bytemuck::Pod + Into<f64> + Format {}
impl Float for f32 {}
impl Float for f64 {}

impl Format for f32 {
    const PRECISION: u32 = 24;
    const EXPONENT_BITS: u32 = 8;
    const LEAST: i32 = -149;
    type Bits = u32;

    #[inline(always)]
    fn magnitudes(self) -> [u32; 2] {
        let magnitude = self.to_bits() & (u32::MAX >> 1);
        [magnitude, magnitude.wrapping_sub(1)]
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits().into()
    }

    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }
}

impl Format for f64 {
    const PRECISION: u32 = 53;
    const EXPONENT_BITS: u32 = 11;
    const LEAST: i32 = -1074;
    type Bits = u64;

    #[inline(always)]
    fn magnitudes(self) -> [u64; 2] {
        let magnitude = self.to_bits() & (u64::MAX >> 1);
        [magnitude, magnitude.wrapping_sub(1)]
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }

    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }
}

/// The bits of +∞.
pub(super) fn infinity<T: Format>() -> u64 {
    ((1 << T::EXPONENT_BITS) - 1) << (T::PRECISION - 1)
}

/// The sign bit.
pub(super) fn sign<T: Format>() -> u64 {
    1 << (T::EXPONENT_BITS + T::PRECISION - 1)
}

#[inline]
pub(super) fn parts<T: Format>(value: T) -> Parts {
    let negative = value.bits() & sign::<T>() != 0;
    let magnitude = value.bits() & !sign::<T>();
    if magnitude >= infinity::<T>() {
        return Parts::Special(if magnitude > infinity::<T>() {
            0
        } else {
            1 + usize::from(negative)
        });
    }
    // Subnormals share the exponent of the least normal numbers, and lack the hidden bit.
    let steps = (magnitude >> (T::PRECISION - 1)).saturating_sub(1);
    let mantissa = (magnitude - (steps << (T::PRECISION - 1))) as i64;
    Parts::Finite {
        mantissa: if negative { -mantissa } else { mantissa },
        exponent: T::LEAST + steps as i32,
    }
}
