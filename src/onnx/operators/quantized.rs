//! Quantisation, and products of 8-bit integers.

use super::{
    common::*,
    convolution::{AsProduct, with_bias},
    window::{Unfolding, Window},
};

pub(super) const OPERATORS: &[Operator] = &[
    operator("QuantizeLinear", 2..=3, quantize_linear),
    operator("DequantizeLinear", 2..=3, dequantize_linear),
    operator("DynamicQuantizeLinear", 1..=1, |_| many(quantize_dynamically)).outputs(3),
    operator("MatMulInteger", 2..=4, |_| one(|call| integer_matmul(call, [0, 2], [1, 3]))),
    operator("QLinearMatMul", 8..=8, |_| one(quantized_matmul)),
    operator("ConvInteger", 2..=4, |node| {
        let conv = IntegerConv::of(node);
        one(move |call| conv.run(call, [0, 2], [1, 3]))
    }),
    operator("QLinearConv", 8..=9, quantized_conv),
];

/// A sum of so many products of 9-bit integers stays below 2^24, and so is exact in f32.
const EXACT_TERMS: usize = 256;

/// How scales and zero points are laid over a tensor.
#[derive(Clone, Copy)]
struct Granularity {
    axis: isize,
    /// 0 for one value for each entry of the axis.
    block: usize,
}

impl Granularity {
    fn of(node: &mut Attributes<'_>) -> Self {
        Self { axis: node.axis("axis").unwrap_or(1), block: node.size("block_size").unwrap_or(0) }
    }

    fn along(axis: isize) -> Self {
        Self { axis, block: 0 }
    }

    fn spread(self, factors: &Tensor, x: &Tensor) -> Result<Tensor> {
        let spread = match factors.ndim() {
            _ if factors.len() == 1 => factors.reshape(&[])?,
            _ if self.block > 0 => factors
                .repeat(self.block, self.axis)?
                .slice(self.axis, ..size_along(x, self.axis)?)?,
            1 => along(factors, axis_of(x, self.axis)?, x.ndim())?,
            _ => factors.clone(),
        };
        spread.broadcast_to(x.shape())
    }

    /// An input less its zero point, as i32.
    fn centered(self, call: &Call<'_, '_>, [values, zero_point]: [usize; 2]) -> Result<Tensor> {
        let x = call.indices(values)?.cast(DType::I32);
        let Some(zero_point) = call.optional(zero_point, Call::indices)? else { return Ok(x) };
        Ok(&x - self.spread(&zero_point.cast(DType::I32), &x)?)
    }
}

/// The cast saturates.
fn rounded(scaled: &Tensor, zero_point: &Tensor) -> Result<Tensor> {
    Ok(widened(scaled)
        .round()
        .try_add(zero_point.cast(widened(scaled).dtype()))?
        .cast(zero_point.dtype()))
}

fn quantize_linear(node: &mut Attributes<'_>) -> Built {
    // It bears only on 8-bit floats.
    node.accept("saturate");
    let (granularity, dtype, precision) =
        (Granularity::of(node), node.dtype("output_dtype"), node.dtype("precision"));
    one(move |call| {
        let (x, scale) = (call.tensor(0)?, call.floats(1)?);
        let zero_point = match call.optional(2, Call::tensor)? {
            Some(zero_point) => granularity.spread(&zero_point, &x)?,
            None => Tensor::zeros(&[], dtype.unwrap_or(DType::U8), x.device())?,
        };
        let precision = precision.unwrap_or(scale.dtype());
        rounded(
            &x.cast(precision).try_div(granularity.spread(&scale.cast(precision), &x)?)?,
            &zero_point,
        )
    })
}

fn dequantize_linear(node: &mut Attributes<'_>) -> Built {
    let (granularity, dtype) = (Granularity::of(node), node.dtype("output_dtype"));
    one(move |call| {
        let (x, scale) = (granularity.centered(call, [0, 2])?, call.floats(1)?);
        let factors = granularity.spread(&widened(&scale), &x)?;
        Ok((x.cast(factors.dtype()) * factors).cast(dtype.unwrap_or(scale.dtype())))
    })
}

fn quantize_dynamically(call: &Call<'_, '_>) -> Result<Vec<Tensor>> {
    let x = call.floats(0)?.eval()?;
    let (low, high) = if x.is_empty() {
        (x.sum_all()?, x.sum_all()?)
    } else {
        (x.min_all()?.minimum(0), x.max_all()?.maximum(0))
    };
    let scale = high.equal(&low).select(1, (&high - &low) / 255).eval()?;
    let zero_point = (-low / &scale).round().cast(DType::U8).eval()?;
    Ok(vec![rounded(&(x / &scale), &zero_point)?, scale, zero_point])
}

/// Of integers from -255 to 255. Products in f32 are the fast ones.
fn exact_product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (terms, inner) = (size_along(a, -1)?, if b.ndim() == 1 { 0 } else { -2 });
    let (a, b) = (a.cast(DType::F32), b.cast(DType::F32));
    if terms <= EXACT_TERMS || size_along(&b, inner)? != terms {
        return Ok(a.matmul(&b)?.cast(DType::I32));
    }
    let part = |start: usize| {
        let range = start..terms.min(start + EXACT_TERMS);
        Ok(a.slice(-1, range.clone())?.matmul(&b.slice(inner, range)?)?.cast(DType::I32))
    };
    (EXACT_TERMS..terms)
        .step_by(EXACT_TERMS)
        .try_fold(part(0)?, |sum, start| (part(start)? + sum).eval())
}

/// Each pair is the positions of some values and of their zero point.
fn check_bytes(call: &Call<'_, '_>, operands: [[usize; 2]; 2]) -> Result<()> {
    for [values, zero_point] in operands {
        let dtype = call.peek(values)?.dtype();
        if !matches!(dtype, DType::I8 | DType::U8)
            || (call.has(zero_point) && call.peek(zero_point)?.dtype() != dtype)
        {
            return Err(bad_input(format!(
                "its input {values} has {dtype}; it and its zero point must both be i8 or u8"
            )));
        }
    }
    Ok(())
}

const BY_ROW: Granularity = Granularity { axis: -2, block: 0 };
const BY_COLUMN: Granularity = Granularity { axis: -1, block: 0 };

fn integer_matmul(call: &Call<'_, '_>, left: [usize; 2], right: [usize; 2]) -> Result<Tensor> {
    check_bytes(call, [left, right])?;
    exact_product(&BY_ROW.centered(call, left)?, &BY_COLUMN.centered(call, right)?)
}

/// From sums, by the scales of two operands and the result's scale and zero point.
fn requantized(
    call: &Call<'_, '_>,
    sums: &Tensor,
    [left, right]: [Granularity; 2],
) -> Result<Tensor> {
    let scale = |position, granularity: Granularity| {
        granularity.spread(&call.floats(position)?.cast(DType::F32), sums)
    };
    let factors = scale(1, left)? * scale(4, right)? / scale(6, left)?;
    rounded(&(sums.cast(DType::F32) * factors), &left.spread(&call.tensor(7)?, sums)?)
}

fn quantized_matmul(call: &Call<'_, '_>) -> Result<Tensor> {
    requantized(call, &integer_matmul(call, [0, 2], [3, 5])?, [BY_ROW, BY_COLUMN])
}

struct IntegerConv {
    window: Window,
    groups: usize,
}

impl IntegerConv {
    fn of(node: &mut Attributes<'_>) -> Self {
        Self { window: Window::of(node), groups: node.count("group").unwrap_or(1) }
    }

    fn run(&self, call: &Call<'_, '_>, input: [usize; 2], weight: [usize; 2]) -> Result<Tensor> {
        check_bytes(call, [input, weight])?;
        let (x, weight) = (
            Granularity::along(1).centered(call, input)?,
            Granularity::along(0).centered(call, weight)?,
        );
        let slides = self.window.slides(spatial_sizes(&x)?, spatial_sizes(&weight)?)?;
        let (shapes, unfolding) = (
            AsProduct::new(&x, &weight, self.groups, &slides)?,
            Unfolding::new(&slides, x.device())?,
        );
        let columns = unfolding.is_inside.select(unfolding.take(&x)?, 0);
        exact_product(&weight.reshape(&shapes.weight)?, &columns.reshape(&shapes.input)?)?
            .reshape(&shapes.output)
    }
}

fn quantized_conv(node: &mut Attributes<'_>) -> Built {
    let conv = IntegerConv::of(node);
    one(move |call| {
        let sums = with_bias(conv.run(call, [0, 2], [3, 5])?, call.optional(8, Call::tensor)?)?;
        requantized(call, &sums, [Granularity::along(1); 2])
    })
}
