//! Small codes that are packed in words.

use super::common::*;

pub(super) const OPERATORS: &[Operator] =
    &[operator("Pack", 1..=1, pack), operator("Unpack", 2..=2, unpack)];

/// Each group of `digits` codes is a number in base `radix`, which takes `bits`.
#[derive(Clone, Copy)]
struct Packing {
    radix: i64,
    digits: usize,
    bits: usize,
    axis: isize,
}

impl Packing {
    fn of(node: &mut Attributes<'_>) -> Option<Self> {
        let (radix, digits) =
            match (node.count("bits"), node.count("radix"), node.count("group_size")) {
                (Some(bits @ ..=8), None, None) => (1 << bits, 1),
                (None, Some(radix @ 2..=256), Some(digits)) => (radix as i64, digits),
                _ => return node.refuse(
                    "without either `bits` of 1 to 8, or a `radix` of 2 to 256 and a `group_size`",
                ),
            };
        let values = radix
            .checked_pow(digits as u32)
            .or_else(|| node.refuse("with groups of more than 63 bits"))?;
        Some(Self {
            radix,
            digits,
            bits: (values - 1).ilog2() as usize + 1,
            axis: node.axis("axis").unwrap_or(-1),
        })
    }
}

fn powers(radix: i64, count: usize, device: &Device) -> Result<Tensor> {
    Tensor::from_vec((0..count as u32).map(|digit| radix.pow(digit)).collect(), &[count], device)
}

/// Each number along the last axis as `count` digits, the least first.
fn to_digits(numbers: &Tensor, radix: i64, count: usize) -> Result<Tensor> {
    let shifted =
        numbers.expand_dims(-1)?.try_floor_divide(powers(radix, count, numbers.device())?)?;
    shifted.remainder(radix).flatten_axes(-2, -1)
}

/// The reverse, with zeros after the last digit.
fn from_digits(digits: &Tensor, radix: i64, count: usize) -> Result<Tensor> {
    let len = size_along(digits, -1)?;
    let mut widths = vec![(0, 0); digits.ndim()];
    widths[digits.ndim() - 1].1 = len.next_multiple_of(count) - len;
    let groups =
        digits.pad(&widths, 0)?.unflatten(-1, &[len.div_ceil(count) as isize, count as isize])?;
    (groups * powers(radix, count, digits.device())?).sum(&[-1])
}

fn pack(node: &mut Attributes<'_>) -> Built {
    let dtype = node.dtype("output_type").unwrap_or(DType::U8);
    let Packing { radix, digits, bits, axis } = Packing::of(node)?;
    if !matches!(dtype, DType::U8 | DType::U32) {
        return node.refuse(format!("with words of {dtype}"));
    }
    one(move |call| {
        let groups = from_digits(&call.indices(0)?.swapaxes(axis, -1)?, radix, digits)?;
        from_digits(&to_digits(&groups, 2, bits)?, 2, 8 * dtype.size())?
            .cast(dtype)
            .swapaxes(axis, -1)
    })
}

fn unpack(node: &mut Attributes<'_>) -> Built {
    let Packing { radix, digits, bits, axis } = Packing::of(node)?;
    one(move |call| {
        let (words, dtype, count) =
            (call.indices(0)?.swapaxes(axis, -1)?, call.peek(0)?.dtype(), call.size(1)?);
        let all_bits = count.div_ceil(digits).saturating_mul(bits);
        if !matches!(dtype, DType::U8 | DType::U32)
            || all_bits.div_ceil(8 * dtype.size()) != size_along(&words, -1)?
        {
            return Err(bad_shape(
                call.peek(0)?,
                format!("axis {axis} needs just enough words of u8 or u32 for {all_bits} bits"),
            ));
        }
        let groups =
            from_digits(&to_digits(&words, 2, 8 * dtype.size())?.slice(-1, ..all_bits)?, 2, bits)?;
        to_digits(&groups, radix, digits)?.slice(-1, ..count)?.cast(DType::U8).swapaxes(axis, -1)
    })
}
