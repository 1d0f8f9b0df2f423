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

const LIGHTS: &str = "
    struct Light { colour: vec3<f32>, power: i32 }
    struct Scene { count: u32, turn: mat2x2<f32>, lights: array<Light, 2>, _padding: u32 }
    @group(0) @binding(0) var<uniform> scene: Scene;
    @group(0) @binding(1) var<storage, read_write> seen: array<f32>;
    @group(0) @binding(2) var<storage, read_write> power: i32;
    @compute @workgroup_size(1) fn main() {
        seen[0] = f32(scene.count); seen[1] = scene.turn[1].x; seen[2] = scene.lights[1].colour.z;
        power = scene.lights[0].power;
    }";

fn all_but_count(kernel: &Kernel) -> anygpu::Launch<'_, (Tensor, Tensor)> {
    (kernel.launch().on(&Device::cpu()))
        .field("scene.turn", [[1, 2], [3, 4]])
        .field("scene.lights[0].colour", [0.0; 3])
        .field("scene.lights[0].power", -5)
        .field("scene.lights[1].colour", &[0.5f32, 0.25, 0.1][..])
        .field("scene.lights[1].power", 0usize)
        .output("seen", &[3], anygpu::DType::F32)
        .output("power", &[], anygpu::DType::I32)
}

#[test]
fn fields_by_name() -> anygpu::Result<()> {
    let kernel = Kernel::new(LIGHTS)?;
    let (seen, power) = all_but_count(&kernel).field("scene.count", 7).elements(1)?;
    assert_eq!((seen.to_vec::<f32>()?, power.item::<i32>()?), (vec![7.0, 3.0, 0.1], -5));
    Ok(())
}

#[test]
fn fields_are_checked() {
    let kernel = Kernel::new(LIGHTS).unwrap();
    let launch = || all_but_count(&kernel);
    for (launch, parts) in [
        (launch(), ["scene.count", "is not set"]),
        (launch().field("scene.count", 0.5), ["u32", "the float 0.5"]),
        (launch().field("scene.count", -1), ["u32", "the integer -1"]),
        (launch().field("scene.count", [1, 2]), ["holds 1", "given 2"]),
        (launch().field("scene.cuont", 1), ["cuont", "\"count\""]),
        (launch().field("scene.lights[2].power", 1), ["`2`", "\"1\""]),
        (launch().field("scene.turn[0].x", 16_777_217), ["f32", "16777217"]),
        (launch().field("scene.turn[0].x", 1e39), ["f32", "1e39"]),
        (launch().field("scene.count", 1).field("scen.count", 1), ["scen", "scene"]),
    ] {
        assert_refused(launch.elements(1), &parts);
    }
}
