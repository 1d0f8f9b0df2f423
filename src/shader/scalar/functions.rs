//! The recipes of WGSL's built-in functions.

use naga::MathFunction as M;

use super::{
    Function as F, Kind, Op,
    builder::{Operand, Value, componentwise, dot, fold},
};

pub(super) fn call<'a>(function: M, operands: &[Operand<'a>]) -> Vec<Value<'a>> {
    let scalars =
        |operand: usize| operands.get(operand).map_or(&[][..], |operand| &operand.scalars);
    let a = scalars(0);
    let b = scalars(1);
    let c = scalars(2);
    let rows = operands[0].shape.rows;
    let each = |map: &dyn Fn(Value<'a>) -> Value<'a>| a.iter().map(|&x| map(x)).collect::<Vec<_>>();
    let signed = |x: Value<'a>| x.bitcast(Kind::I32);
    let unsigned = a[0];
    match function {
        M::Dot => vec![dot(a, b)],
        M::Length => vec![length(a)],
        M::Distance => vec![length(&componentwise(operands, |x| x[0] - x[1]))],
        M::Normalize => {
            let length = length(a);
            each(&|x| x / length)
        }
        M::Cross => (0..3)
            .map(|i| a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3])
            .collect(),
        M::FaceForward => {
            let faces = dot(b, c).is_negative();
            each(&|x| faces.select(x, -x))
        }
        M::Reflect => {
            let twice = dot(a, b) * a[0].number(2.0);
            componentwise(operands, |x| x[0] - twice * x[1])
        }
        M::Refract => {
            let cosine = dot(a, b);
            let ratio = c[0];
            let one = c[0].number(1.0);
            let k = one - ratio * ratio * (one - cosine * cosine);
            let bend = ratio * cosine + k.call(F::Sqrt);
            componentwise(operands, |x| {
                k.is_negative().select(k.number(0.0), ratio * x[0] - bend * x[1])
            })
        }
        M::Transpose => (0..rows).flat_map(|row| a[row..].iter().step_by(rows).copied()).collect(),
        M::Determinant => vec![determinant(a, rows)],
        M::Modf => [each(&|x| x - x.call(F::Trunc)), each(&|x| x.call(F::Trunc))].concat(),
        M::Frexp => {
            [each(&|x| x.raw(Op::Float(F::Ldexp), &[-exponent(x)])), each(&exponent)].concat()
        }

        M::Dot4I8Packed => vec![dot(&unpack(signed(a[0]), 4), &unpack(signed(b[0]), 4))],
        M::Dot4U8Packed => vec![dot(&unpack(a[0], 4), &unpack(b[0], 4))],
        M::Pack4x8snorm => pack(each(&|x| quantize(x, -1.0, 127.0))),
        M::Pack4x8unorm => pack(each(&|x| quantize(x, 0.0, 255.0))),
        M::Pack2x16snorm => pack(each(&|x| quantize(x, -1.0, 32_767.0))),
        M::Pack2x16unorm => pack(each(&|x| quantize(x, 0.0, 65_535.0))),
        M::Pack2x16float => pack(each(&|x| x.convert(Kind::F16))),
        M::Pack4xI8 | M::Pack4xU8 => pack(a.to_vec()),
        M::Pack4xI8Clamp => pack(each(&|x| x.clamp(-128.0, 127.0))),
        M::Pack4xU8Clamp => pack(each(&|x| x.clamp(0.0, 255.0))),
        M::Unpack4x8snorm => normalized(signed(a[0]), 4, 127.0),
        M::Unpack4x8unorm => normalized(unsigned, 4, 255.0),
        M::Unpack2x16snorm => normalized(signed(a[0]), 2, 32_767.0),
        M::Unpack2x16unorm => normalized(unsigned, 2, 65_535.0),
        M::Unpack2x16float => unpack(unsigned, 2)
            .iter()
            .map(|bits| bits.bitcast(Kind::F16).convert(Kind::F32))
            .collect(),
        M::Unpack4xI8 => unpack(signed(a[0]), 4),
        M::Unpack4xU8 => unpack(unsigned, 4),
        _ => componentwise(operands, |x| of_scalars(function, x)),
    }
}

fn of_scalars<'a>(function: M, operands: &[Value<'a>]) -> Value<'a> {
    let (x, rest) = (operands[0], &operands[1..]);
    let c_function = match function {
        M::Abs if x.kind.is_float() => F::Fabs,
        M::Floor => F::Floor,
        M::Ceil => F::Ceil,
        M::Round => F::Rint,
        M::Trunc => F::Trunc,
        M::Sqrt => F::Sqrt,
        M::Exp => F::Exp,
        M::Exp2 => F::Exp2,
        M::Log => F::Log,
        M::Log2 => F::Log2,
        M::Pow => F::Pow,
        M::Sin => F::Sin,
        M::Cos => F::Cos,
        M::Tan => F::Tan,
        M::Asin => F::Asin,
        M::Acos => F::Acos,
        M::Atan => F::Atan,
        M::Atan2 => F::Atan2,
        M::Sinh => F::Sinh,
        M::Cosh => F::Cosh,
        M::Tanh => F::Tanh,
        M::Asinh => F::Asinh,
        M::Acosh => F::Acosh,
        M::Atanh => F::Atanh,
        M::Fma => F::Fma,
        M::Ldexp => F::Ldexp,
        _ => return composite(function, x, rest),
    };
    x.raw(Op::Float(c_function), rest)
}

fn composite<'a>(function: M, x: Value<'a>, rest: &[Value<'a>]) -> Value<'a> {
    match function {
        M::Abs if x.kind.is_signed() => x.max(-x),
        M::Abs => x,
        M::Min => x.min(rest[0]),
        M::Max => x.max(rest[0]),
        M::Clamp => x.max(rest[0]).min(rest[1]),
        M::Saturate => x.clamp(0.0, 1.0),
        M::Radians => x * x.number(1f64.to_radians()),
        M::Degrees => x * x.number(1f64.to_degrees()),
        M::Fract => x - x.call(F::Floor),
        M::InverseSqrt => x.number(1.0) / x.call(F::Sqrt),
        M::Sign => x.number(0.0).less(x).convert(x.kind) - x.is_negative().convert(x.kind),
        M::Step => x.raw(Op::LessEqual, rest).convert(x.kind),
        M::Mix => x * (x.number(1.0) - rest[1]) + rest[0] * rest[1],
        M::SmoothStep => {
            let t = ((rest[1] - x) / (rest[0] - x)).clamp(0.0, 1.0);
            t * t * (t.number(3.0) - t.number(2.0) * t)
        }
        M::QuantizeToF16 => x.convert(Kind::F16).convert(x.kind),
        _ => of_bits(function, x, rest).bitcast(x.kind),
    }
}

fn of_bits<'a>(function: M, x: Value<'a>, rest: &[Value<'a>]) -> Value<'a> {
    let bits = x.bitcast(x.kind.unsigned());
    let width = 8 * x.kind.bytes();
    // All ones if there is no bit.
    let highest =
        |bits: Value<'a>| bits.number(f64::from(width - 1)) - bits.raw(Op::LeadingZeros, &[]);
    // The part of a field that is within the word: its offset, its length, and the bits above it.
    let field = |offset: Value<'a>, count: Value<'a>| {
        let offset = offset.min(x.u32(width));
        let count = count.min(x.u32(width) - offset);
        [offset, count, x.u32(width) - offset - count]
    };
    match function {
        M::CountOneBits => bits.raw(Op::CountOnes, &[]),
        M::CountLeadingZeros => bits.raw(Op::LeadingZeros, &[]),
        M::CountTrailingZeros => (!bits & (bits - bits.number(1.0))).raw(Op::CountOnes, &[]),
        M::FirstTrailingBit => highest(bits & -bits),
        M::FirstLeadingBit if x.kind.is_signed() => highest(x.is_negative().select(!bits, bits)),
        M::FirstLeadingBit => highest(bits),
        M::ReverseBits => (0..width.ilog2()).fold(bits, |bits, level| {
            let distance = x.u32(1 << level);
            let mask = bits.constant(bits.kind, u64::MAX / ((1 << (1 << level)) + 1));
            ((bits >> distance) & mask) | ((bits & mask) << distance)
        }),
        M::ExtractBits => {
            let [offset, count, above] = field(rest[0], rest[1]);
            count.is(0.0).select(x.number(0.0), (x << above) >> (above + offset))
        }
        M::InsertBits => {
            let [offset, count, above] = field(rest[1], rest[2]);
            let mask = (bits.number(-1.0) >> (above + offset)) << offset;
            count
                .is(0.0)
                .select(bits, (bits & !mask) | ((rest[0].bitcast(bits.kind) << offset) & mask))
        }
        _ => unreachable!("WGSL has no {function:?}"),
    }
}

fn length<'a>(vector: &[Value<'a>]) -> Value<'a> {
    if let [x] = vector { x.call(F::Fabs) } else { dot(vector, vector).call(F::Sqrt) }
}

/// By expansion down the first column.
fn determinant<'a>(matrix: &[Value<'a>], size: usize) -> Value<'a> {
    if size == 1 {
        return matrix[0];
    }
    let term = |row: usize| {
        let minor: Vec<_> =
            (size..matrix.len()).filter(|at| at % size != row).map(|at| matrix[at]).collect();
        (if row.is_multiple_of(2) { matrix[row] } else { -matrix[row] })
            * determinant(&minor, size - 1)
    };
    fold((0..size).map(term), |a, b| a + b)
}

/// As `frexp` gives it.
fn exponent(x: Value<'_>) -> Value<'_> {
    let below = x.call(F::Ilogb);
    x.is(0.0).select(below.number(0.0), below + below.number(1.0))
}

fn quantize(x: Value<'_>, low: f64, scale: f64) -> Value<'_> {
    (x.number(0.5) + x.number(scale) * x.clamp(low, 1.0)).call(F::Floor).convert(Kind::I32)
}

fn pack(parts: Vec<Value<'_>>) -> Vec<Value<'_>> {
    let width = 32 / parts.len() as u32;
    let placed = (0..).zip(parts).map(|(index, part)| {
        (part.bitcast(Kind::U32) & part.u32((1 << width) - 1)) << part.u32(index * width)
    });
    vec![fold(placed, |a, b| a | b)]
}

/// The parts of a word, with their signs if the word is signed.
fn unpack(word: Value<'_>, count: u32) -> Vec<Value<'_>> {
    let width = 32 / count;
    (1..=count).map(|end| (word << word.u32(32 - end * width)) >> word.u32(32 - width)).collect()
}

fn normalized(word: Value<'_>, count: u32, scale: f64) -> Vec<Value<'_>> {
    let floats = unpack(word, count).into_iter().map(|part| part.convert(Kind::F32));
    floats.map(|x| (x / x.number(scale)).max(x.number(-1.0))).collect()
}
