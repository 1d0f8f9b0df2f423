//! The 8-bit floats of checkpoints. Every one of their values is also an f16.

use half::f16;

#[derive(Clone, Copy)]
pub(super) enum Fp8 {
    /// With no infinity, and one NaN of each sign.
    E4M3,
    /// The upper byte of an f16.
    E5M2,
    /// These two have a greater bias, no infinity, and NaN in the place of -0.
    E4M3Fnuz,
    E5M2Fnuz,
}

impl Fp8 {
    pub fn widen(self, bits: u8) -> f16 {
        let (fraction_bits, bias, is_nan) = match self {
            Self::E5M2 => return f16::from_bits(u16::from(bits) << 8),
            Self::E4M3 => (3, 7, bits & 0x7f == 0x7f),
            Self::E4M3Fnuz => (3, 8, bits == 0x80),
            Self::E5M2Fnuz => (2, 16, bits == 0x80),
        };
        let exponent = i32::from(bits & 0x7f) >> fraction_bits;
        let fraction = i32::from(bits) % (1 << fraction_bits);
        let mantissa = fraction + if exponent > 0 { 1 << fraction_bits } else { 0 };
        let size = libm::ldexpf(mantissa as f32, exponent.max(1) - bias - fraction_bits);
        if is_nan { f16::NAN } else { f16::from_f32(if bits < 0x80 { size } else { -size }) }
    }
}
