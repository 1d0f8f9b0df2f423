//! The functions that atomics are spelled with.

use naga::{AtomicFunction, Scalar, TypeInner};

use super::Unit;

/// CUDA has the sum. OpenCL needs a compare-and-swap loop.
const ADD: [&str; 2] = [
    "FUNCTION f32 NAME(f32* at, f32 value) {\n    return atomicAdd(at, SIGNvalue);\n}",
    "FUNCTION f32 NAME(__global f32* at, f32 value) {
    volatile __global u32* bits = (volatile __global u32*)at;
    u32 expected, seen = atomic_or(bits, 0u);
    do {
        expected = seen;
        seen = atomic_cmpxchg(bits, expected, as_uint(as_float(expected) + SIGNvalue));
    } while (seen != expected);
    return as_float(seen);
}",
];

/// A load is an `or` with zero.
const OR: [&str; 2] = [
    "FUNCTION f32 NAME(f32* at, f32 value) {
    return __uint_as_float(atomicOr((u32*)at, __float_as_uint(value)));
}",
    "FUNCTION f32 NAME(__global f32* at, f32 value) {
    return as_float(atomic_or((volatile __global u32*)at, as_uint(value)));
}",
];

impl Unit<'_> {
    pub(super) fn atomic(&mut self, function: AtomicFunction, ty: &TypeInner) -> String {
        let is_float =
            matches!(ty, TypeInner::Scalar(Scalar::F32) | TypeInner::Atomic(Scalar::F32));
        let (name, [cuda, opencl], sign) = match function {
            AtomicFunction::Add if is_float => ("atomic_add_f32", ADD, ""),
            AtomicFunction::Subtract if is_float => ("atomic_sub_f32", ADD, "-"),
            AtomicFunction::InclusiveOr if is_float => ("atomic_or_f32", OR, ""),
            _ => return self.dialect.atomic(function).into(),
        };
        self.declare(name.into(), |unit, name| {
            unit.dialect.pick(cuda, opencl).replace("NAME", name).replace("SIGN", sign)
        })
    }
}
