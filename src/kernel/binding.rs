//! Whether a value suits the variable that it is bound to.

use naga::{Handle, Module, Type, TypeInner};

use crate::{
    DType, Limits, Tensor,
    shader::{Shader, Slot, ir, scalar::Kind},
};

/// Each check says what is wrong, in words that follow the variable's name.
pub(super) fn check_uniform(slot: &Slot, bytes: &[u8], limits: &Limits) -> Result<(), String> {
    let needed = slot.min_bytes as usize;
    if needed as u64 > limits.max_uniform_bytes {
        return Err(format!(
            "has {needed} bytes, and the device allows {}; make it `var<storage>`",
            limits.max_uniform_bytes
        ));
    }
    // Rust structs for uniforms are commonly padded to 16 bytes.
    if !(needed..=needed.next_multiple_of(16)).contains(&bytes.len()) {
        return Err(format!(
            "has {needed} bytes, but the value has {}; match its WGSL layout, padding included",
            bytes.len()
        ));
    }
    Ok(())
}

pub(super) fn check_tensor(shader: &Shader, slot: &Slot, tensor: &Tensor) -> Result<(), String> {
    let dtype = tensor.dtype();
    let shape = tensor.shape();
    let ty = shader.module.global_variables[slot.global].ty;
    check_elements(&shader.module, ty, dtype)?;
    let bytes = (tensor.len() * dtype.size()) as u64;
    let limit = tensor.device().info().limits.max_binding_bytes;
    let has = format!("the {dtype} tensor of shape {shape:?} has {bytes}");
    if bytes > limit {
        return Err(format!(
            "may have at most {limit} bytes on {}, but {has}; launch on slices of it",
            tensor.device().info()
        ));
    }
    let padded = if dtype == DType::U8 { bytes.next_multiple_of(4) } else { bytes };
    if padded < slot.min_bytes.into() {
        return Err(format!("is too short: it needs at least {} bytes, but {has}", slot.min_bytes));
    }
    if matches!(
        innermost(&shader.module, ty),
        TypeInner::Vector { size: naga::VectorSize::Tri, .. }
            | TypeInner::Matrix { rows: naga::VectorSize::Tri, .. }
    ) && shape.last() == Some(&3)
        && shape.len() > 1
    {
        return Err(format!(
            "has `vec3` elements or columns, which lie as far apart as `vec4`; pad the last axis of {shape:?} to 4"
        ));
    }
    match slot.tail {
        Some(ir::RuntimeArray { offset: 0, stride }) if !padded.is_multiple_of(stride.into()) => {
            Err(format!("has elements of {stride} bytes, but {has}; pad it to whole elements"))
        }
        // Bindings are whole words, and a padded one would have a longer array than the tensor.
        Some(_) if !padded.is_multiple_of(4) => {
            Err(format!("must be whole 4-byte words, but {has}; add one more element"))
        }
        _ => Ok(()),
    }
}

/// A variable's type, without the arrays around it.
fn innermost(module: &Module, mut ty: Handle<Type>) -> &TypeInner {
    while let TypeInner::Array { base, .. } = module.types[ty].inner {
        ty = base;
    }
    &module.types[ty].inner
}

pub(super) fn check_elements(
    module: &Module,
    ty: Handle<Type>,
    given: DType,
) -> Result<(), String> {
    let kind = match *innermost(module, ty) {
        TypeInner::Scalar(scalar)
        | TypeInner::Atomic(scalar)
        | TypeInner::Vector { scalar, .. }
        | TypeInner::Matrix { scalar, .. } => Kind::of(scalar),
        _ if given == DType::Bool => {
            return Err(
                "is a struct, which a bool tensor cannot hold; use `cast(DType::U8)`".into()
            );
        }
        _ => return Ok(()),
    };
    let (wanted, numpy) = match kind {
        Kind::F16 => (DType::F16, "float16"),
        Kind::F32 => (DType::F32, "float32"),
        Kind::F64 => (DType::F64, "float64"),
        Kind::I32 => (DType::I32, "int32"),
        Kind::U64 if given != DType::I64 => (DType::U64, "uint64"),
        Kind::I64 | Kind::U64 => (DType::I64, "int64"),
        Kind::U32 | Kind::Bool => (DType::U32, "uint32"),
    };
    if given.real() == wanted || (given, wanted) == (DType::U8, DType::U32) {
        return Ok(());
    }
    Err(format!(
        "holds {}, but the tensor is {given}; convert it with `cast(DType::{wanted:?})`, or in NumPy with `astype(np.{numpy})`",
        kind.name()
    ))
}
