//! Operators and built-in functions: C's own where it means the same, and otherwise a helper
//! function written from the recipe.

use naga::{BinaryOperator, TypeInner};

use super::{
    Unit,
    names::{bare, list},
    types::LANES,
};
use crate::shader::{
    ir,
    scalar::{Kind, Op, Operation, Recipe, Shape, Source},
};

/// Neither dialect has f16 without a header or an extension, so users' kernels convert its bits.
const WIDEN_F16: &str = "\
FUNCTION f32 widen_f16(f16 half_bits) {
    const u32 size = half_bits & 0x7fffu;
    const f32 value = size < 0x400u ? (f32)size * 5.9604645e-8f
        : AS_FLOAT((size << 13) + (size < 0x7c00u ? 0x38000000u : 0x70000000u));
    return (half_bits & 0x8000u) != 0u ? -value : value;
}";

const NARROW_F32: &str = "\
FUNCTION f16 narrow_f32(f32 value) {
    const u32 size = AS_UINT(value) & 0x7fffffffu;
    const u32 rounded = size > 0x7f800000u ? 0x7e00u : size >= 0x477ff000u ? 0x7c00u
        : size < 0x38800000u ? AS_UINT(AS_FLOAT(size) + 0.5f) - 0x3f000000u
        : (size - 0x37fff001u + ((size >> 13) & 1u)) >> 13;
    return (f16)(rounded | ((AS_UINT(value) >> 16) & 0x8000u));
}";

/// The device's own conversions, in CUDA and OpenCL. Built-in kernels use them once they are checked.
const NATIVE_WIDEN_F16: [&str; 2] = [
    r#"FUNCTION f32 widen_f16(f16 half_bits) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half_bits));
    return value;
}"#,
    "FUNCTION f32 widen_f16(f16 half_bits) {\n    return vload_half(0, (const half*)&half_bits);\n}",
];

const NATIVE_NARROW_F32: [&str; 2] = [
    r#"FUNCTION f16 narrow_f32(f32 value) {
    f16 half_bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half_bits) : "f"(value));
    return half_bits;
}"#,
    "FUNCTION f16 narrow_f32(f32 value) {
    f16 half_bits;
    vstore_half_rte(value, 0, (half*)&half_bits);
    return half_bits;
}",
];

const PARAMETERS: [&str; 4] = ["a", "b", "c", "d"];

impl Unit<'_> {
    pub(super) fn operation(
        &mut self,
        operation: Operation,
        types: &[&TypeInner],
        operands: &[String],
        result: &TypeInner,
    ) -> String {
        let symbol = match operation {
            Operation::Binary(BinaryOperator::Add) => Some('+'),
            Operation::Binary(BinaryOperator::Subtract) => Some('-'),
            Operation::Binary(BinaryOperator::Multiply) => Some('*'),
            Operation::Binary(BinaryOperator::Divide) => Some('/'),
            _ => None,
        };
        let shapes: Vec<_> = types
            .iter()
            .map(|ty| Shape::of(ty).expect("operations take scalars, vectors and matrices"))
            .collect();
        if let Some(symbol) = symbol.filter(|_| {
            self.has_native_arithmetic(result) && shapes.iter().all(|shape| shape.columns == 1)
        }) {
            return format!("({} {symbol} {})", operands[0], operands[1]);
        }
        let recipe = operation.recipe(&shapes);
        if shapes.iter().all(|shape| shape.rows == 1) && recipe.results.len() == 1 {
            match recipe.lines[operands.len()..].split_first() {
                None => return operands[recipe.results[0]].clone(),
                Some((line, [])) => {
                    if let Source::Apply { op, on, arguments } = &line.source
                        && !is_verbose(*op, *on)
                    {
                        return self.scalar_operation(
                            *op,
                            *on,
                            &arguments
                                .iter()
                                .map(|&line| operands[line].clone())
                                .collect::<Vec<_>>(),
                        );
                    }
                }
                Some(_) => {}
            }
        }
        let words = format!("{operation:?}").to_lowercase();
        let stem = words
            .trim_end_matches(')')
            .trim_start_matches("binary(")
            .trim_start_matches("unary(")
            .trim_start_matches("math(")
            .replace('(', "_");
        let type_names: Vec<_> = types.iter().map(|ty| self.type_name(ty)).collect();
        let mut distinct = type_names.clone();
        distinct.dedup();
        let name = format!(
            "{stem}_{}",
            if distinct.len() == 1 { distinct } else { type_names.clone() }.join("_")
        );
        let name = self.declare(name, |unit, name| {
            let parameters: Vec<_> = type_names
                .iter()
                .zip(PARAMETERS)
                .map(|(ty, name)| format!("{ty} {name}"))
                .collect();
            let body = unit.follow(&recipe, types, result);
            format!(
                "FUNCTION {} {name}({}) {{\n{body}}}",
                unit.type_name(result),
                parameters.join(", ")
            )
        });
        format!("{name}({})", list(operands))
    }

    /// A helper's body. Values that are used once are written where they are used.
    fn follow(&mut self, recipe: &Recipe, types: &[&TypeInner], result: &TypeInner) -> String {
        let mut uses = vec![0; recipe.lines.len()];
        let arguments = recipe.lines.iter().flat_map(|line| {
            if let Source::Apply { arguments, .. } = &line.source { &arguments[..] } else { &[] }
        });
        for &line in arguments.chain(&recipe.results) {
            uses[line] += 1;
        }
        let mut body = String::new();
        let mut values = Vec::<String>::new();
        for (number, line) in recipe.lines.iter().enumerate() {
            let value = match &line.source {
                Source::Operand { operand, scalar } => {
                    self.scalar_of(PARAMETERS[*operand], types[*operand], *scalar)
                }
                Source::Constant(constant) => self.literal(*constant),
                Source::Apply { op, on, arguments } => {
                    let value = self.scalar_operation(
                        *op,
                        *on,
                        &arguments.iter().map(|&line| values[line].clone()).collect::<Vec<_>>(),
                    );
                    if uses[number] > 1 || value.len() > 60 {
                        body += &format!(
                            "    const {} t{number} = {};\n",
                            self.scalar_name(line.kind),
                            bare(&value)
                        );
                        format!("t{number}")
                    } else {
                        value
                    }
                }
            };
            values.push(value);
        }
        let value = self.compose_scalars(
            result,
            recipe.results.iter().map(|&line| values[line].clone()).collect(),
        );
        format!("{body}    return {};\n", bare(&value))
    }

    pub(super) fn scalar_of(&self, value: &str, ty: &TypeInner, index: usize) -> String {
        match (ty, ir::sequence(self.module, ty)) {
            (&TypeInner::Matrix { rows, .. }, Some(columns)) => {
                format!(
                    "{value}{}.{}",
                    self.subscript(&columns, &(index / rows as usize).to_string()),
                    LANES[index % rows as usize]
                )
            }
            (TypeInner::Vector { .. }, _) => format!("{value}.{}", LANES[index]),
            _ => value.into(),
        }
    }

    fn scalar_operation(&mut self, op: Op, on: Kind, operands: &[String]) -> String {
        let ty = self.scalar_name(on);
        let unsigned = on.unsigned().name();
        let dialect = self.dialect;
        let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).map_or("", String::as_str));
        let infix = |symbol: &str| format!("({a} {symbol} {b})");
        // Signed overflow is undefined in C.
        let wrapping = |symbol: &str| {
            if on.is_signed() {
                format!("(({ty})(({unsigned}){a} {symbol} ({unsigned}){b}))")
            } else {
                infix(symbol)
            }
        };
        let call = |function: &str| format!("{function}({})", list(operands));
        match op {
            Op::Add => wrapping("+"),
            Op::Sub => wrapping("-"),
            Op::Mul => wrapping("*"),
            Op::Shl => wrapping("<<"),
            Op::Shr => infix(">>"),
            Op::Div => infix("/"),
            Op::Rem => infix("%"),
            Op::And if on == Kind::Bool => infix("&&"),
            Op::Or if on == Kind::Bool => infix("||"),
            Op::And => infix("&"),
            Op::Or => infix("|"),
            Op::Xor if on == Kind::Bool => infix("!="),
            Op::Xor => infix("^"),
            Op::Equal => infix("=="),
            Op::NotEqual => infix("!="),
            Op::Less => infix("<"),
            Op::LessEqual => infix("<="),
            Op::Neg => format!("(-{a})"),
            Op::Not => format!("({}{a})", if on == Kind::Bool { '!' } else { '~' }),
            Op::Min if on.is_float() => call(&dialect.float_function("fmin", on)),
            Op::Max if on.is_float() => call(&dialect.float_function("fmax", on)),
            Op::Min => call("min"),
            Op::Max => call("max"),
            Op::Select => format!("({a} ? {b} : {c})"),
            Op::LeadingZeros => format!("(({ty}){})", call(dialect.leading_zeros(on))),
            Op::CountOnes => format!("(({ty}){})", call(dialect.count_ones(on))),
            Op::Float(function) => call(&dialect.function(function, on)),
            Op::Convert(Kind::F16) => {
                call(&self.half_conversion("narrow_f32", NARROW_F32, NATIVE_NARROW_F32))
            }
            Op::Convert(_) if on == Kind::F16 => {
                call(&self.half_conversion("widen_f16", WIDEN_F16, NATIVE_WIDEN_F16))
            }
            Op::Bitcast(to @ (Kind::F32 | Kind::F64)) if on.is_signed() => {
                format!("{}(({unsigned}){a})", dialect.bitcast(to))
            }
            Op::Bitcast(to @ (Kind::F32 | Kind::F64)) => call(dialect.bitcast(to)),
            Op::Bitcast(to) if matches!(on, Kind::F32 | Kind::F64) => {
                format!("(({}){})", to.name(), call(dialect.bitcast(on.unsigned())))
            }
            Op::Convert(to) | Op::Bitcast(to) => format!("(({}){a})", self.scalar_name(to)),
        }
    }

    fn half_conversion(&mut self, name: &str, by_bits: &str, [cuda, opencl]: [&str; 2]) -> String {
        let definition = if self.is_checked() { by_bits } else { self.dialect.pick(cuda, opencl) };
        self.scalar_name(Kind::F16);
        let as_float = self.dialect.bitcast(Kind::F32);
        let as_uint = self.dialect.bitcast(Kind::U32);
        self.declare(name.into(), |_, _| {
            definition.replace("AS_FLOAT", as_float).replace("AS_UINT", as_uint)
        })
    }
}

/// Whether an operation reads better behind a name than with its casts spelled out.
fn is_verbose(op: Op, on: Kind) -> bool {
    on.is_signed() && matches!(op, Op::Add | Op::Sub | Op::Mul)
}
