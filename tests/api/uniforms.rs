//! A uniform's value must hold the numbers that the kernel will see.

use anygpu::{DType, Device, Kernel, Result, Tensor, f16};

use crate::assert_refused;

/// The value of `seen`, with `u` declared so and given this.
fn seen(declared: &str, seen: &str, value: impl bytemuck::Pod) -> Result<f32> {
    let kernel = Kernel::new(&format!(
        "enable f16; struct Mixed {{ count: u32, rate: f32 }}
        @group(0) @binding(0) var<uniform> u: {declared}; @group(0) @binding(1) var<storage, read_write> out: f32;
        @compute @workgroup_size(1) fn main() {{ out = f32({seen}); }}"
    ))?;
    let mut out = Tensor::zeros(&[1], DType::F32, &Device::cpu())?;
    kernel.launch().uniform("u", &value).write("out", &mut out).elements(1)?;
    out.item()
}

#[test]
fn numbers_of_the_wrong_type_name_both() {
    assert_refused(seen("f32", "u", 0.1f64), &["`u`", "f32", "f64"]);
    assert_refused(seen("f32", "u", 2i32), &["f32", "i32"]);
    assert_refused(seen("f32", "u", 2u32), &["f32", "u32"]);
    assert_refused(seen("f32", "u", 2usize), &["f32", "usize"]);
    assert_refused(seen("f32", "u", f16::ONE), &["f32", "f16"]);
    assert_refused(seen("f16", "u", 1.5f32), &["f16", "f32"]);
    assert_refused(seen("u32", "u", 2f32), &["u32", "f32"]);
    assert_refused(seen("u32", "u", -1i32), &["u32", "i32", "-1"]);
    assert_refused(seen("u32", "u", 1u64 << 40), &["u32", "u64"]);
    assert_refused(seen("vec2<f32>", "u.y", [0.5f64, 1.5]), &["f32", "f64"]);
    assert_refused(seen("vec2<u32>", "u.y", [3usize, 4]), &["u32", "usize"]);
    assert_refused(seen("mat2x2<f32>", "u[1].y", [[1i32, 0], [0, 1]]), &["f32", "i32"]);
}

#[test]
fn values_that_the_kernel_sees_rightly_pass() -> Result<()> {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Mixed {
        count: u32,
        rate: f32,
    }
    let all = [
        seen("Mixed", "u.rate", Mixed { count: 1, rate: 3.0 })?,
        seen("Mixed", "u.rate", [1, 3f32.to_bits()])?,
        seen("f32", "u", 3f32.to_le_bytes())?,
        seen("f32", "u", 3f32.to_bits())?,
        seen("f32", "u", [3f32, 0.0, 0.0, 0.0])?,
        seen("vec3<f32>", "u.z", [1f32, 2.0, 3.0, 0.0])?,
        seen("u32", "u", 3i32)?,
        seen("u32", "u", 3usize)?,
        seen("i32", "-u", -3i64)?,
        seen("vec2<u32>", "u.y", [2i32, 3])?,
    ];
    assert_eq!(all, [3.0; 10]);
    Ok(())
}
