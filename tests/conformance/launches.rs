//! What a launch promises: bounds, ownership, reuse, and refusals that depend on the device.

use anygpu::{DType, Device, Kernel, Result, Tensor};

use crate::{
    isolated,
    reference::{assert_refused, vector},
};

#[path = "../../examples/heat/plate.rs"]
mod plate;

crate::cases! {
    Driver: views_and_bytes, out_of_range_indices, workgroup_memory_starts_at_zero,
        uniform_barriers_are_legal, entry_points_and_overrides, past_the_limits, prints_do_nothing,
        the_checker_takes_tensors_from_any_device;
    Driver, Large: long_loops_are_right_or_refused;
    Host: any_number_of_outputs, writes_leave_others_alone, heat_compiles_once_and_copies_nothing;
}

/// A kernel over `data: array<u32>`, where `i` is the invocation's number.
pub fn over_data(declarations: &str, size: &str, body: &str) -> Result<Kernel> {
    Kernel::new(&format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;\n{declarations}\n@compute @workgroup_size({size})
        fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(workgroup_id) group: vec3<u32>) {{ let i = id.x;\n{body} }}"
    ))
}

fn saxpy() -> Kernel {
    Kernel::new(include_str!("../kernels/saxpy.wgsl")).unwrap()
}

fn writes_leave_others_alone(device: &Device) -> Result<()> {
    let mut y = Tensor::from_vec(vec![1f32, 2., 3.], &[3], device)?;
    let (clone, view, pending) = (y.clone(), y.slice(0, 1..)?, &y * 10.0);
    saxpy().launch().read("x", &clone).write("y", &mut y).uniform("a", &2f32).elements(3)?;
    assert_eq!(y.to_vec::<f32>()?, [3., 6., 9.]);
    assert_eq!(
        [clone, view, pending].map(|tensor| tensor.to_vec::<f32>().unwrap()),
        [&[1., 2., 3.][..], &[2., 3.], &[10., 20., 30.]]
    );
    Ok(())
}

fn views_and_bytes(device: &Device) -> Result<()> {
    let (kernel, all) =
        (saxpy(), Tensor::from_vec((0..200).map(|x| x as f32).collect(), &[200], device)?);
    for start in [1, 64] {
        let mut y = all.slice(0, ..4)?.reshape(&[2, 2])?.t();
        kernel
            .launch()
            .read("x", &all.slice(0, start..start + 4)?)
            .write("y", &mut y)
            .uniform("a", &1f32)
            .elements(4)?;
        assert_eq!(y.to_vec::<f32>()?, [0., 3., 3., 6.].map(|sum| sum + start as f32));
    }
    let mut bytes = Tensor::from_vec(vec![1u8, 2, 3, 4, 5, 6], &[2, 3], device)?;
    over_data("", "2", "data[i] = data[i] * 2u + arrayLength(&data);")?
        .launch()
        .write("data", &mut bytes)
        .elements(2)?;
    assert_eq!((bytes.shape(), bytes.to_vec::<u8>()?), (&[2, 3][..], vec![4, 4, 6, 8, 12, 12]));
    Ok(())
}

/// A read gives zero, and a write does nothing.
fn out_of_range_indices(device: &Device) -> Result<()> {
    let mut data = vector(&[2u32, 7, 7, 7, 7, 7, 7], device);
    let mut bodies = vector(&[1u32; 16], device);
    let mut counts = vector(&[1u32; 2], device);
    Kernel::new(include_str!("../kernels/out_of_range.wgsl"))?
        .launch()
        .write("data", &mut data)
        .write("bodies", &mut bodies)
        .write("counts", &mut counts)
        .uniform("table", &[5u32; 8])
        .elements(1)?;
    assert_eq!(data.to_vec::<u32>()?, [0, 0, 0, 0, 7, 0, 7]);
    assert_eq!((bodies.to_vec::<u32>()?, counts.to_vec::<u32>()?), (vec![1; 16], vec![1; 2]));

    // Spare invocations with no guard, on a view that has values after it.
    let source = vector(&[1u32, 2, 3, 9, 9, 9, 9, 9], device).slice(0, ..3)?;
    let mut data = vector(&[10u32; 5], device);
    let declaration = "@group(0) @binding(1) var<storage, read> source: array<u32>;";
    let kernel = over_data(declaration, "64", "data[i] += source[i] + i;")?;
    kernel.launch().write("data", &mut data).read("source", &source).elements(5)?;
    assert_eq!(data.to_vec::<u32>()?, [11, 13, 15, 13, 14]);
    Ok(())
}

fn workgroup_memory_starts_at_zero(device: &Device) -> Result<()> {
    let kernel = over_data(
        "struct Shared { flag: bool, values: array<vec3<u32>, 5> } var<workgroup> memory: Shared;",
        "3",
        "data[i] = memory.values[4].z + memory.values[i % 3u].x + u32(memory.flag);
        workgroupBarrier();
        if i % 3u == 0u { memory = Shared(true, array(vec3(1u), vec3(2u), vec3(3u), vec3(4u), vec3(5u))); }
        workgroupBarrier();
        data[i] += 100u * memory.values[i % 3u].y * u32(memory.flag);",
    )?;
    let mut data = Tensor::full(&[900], 9u32, device)?;
    kernel.launch().write("data", &mut data).elements(900)?;
    assert_eq!(data.to_vec::<u32>()?, [100, 200, 300].repeat(300));
    Ok(())
}

fn uniform_barriers_are_legal(device: &Device) -> Result<()> {
    let kernel = over_data(
        "var<workgroup> ring: array<u32, 4>; fn wait() { workgroupBarrier(); }",
        "4",
        "if group.x == 1u { return; }
        ring[i % 4u] = i;
        for (var turn = 0u; turn <= group.x; turn++) {
            wait();
            let next = ring[(i + 1u) % 4u];
            wait();
            ring[i % 4u] = next;
        }
        data[i] = ring[i % 4u];",
    )?;
    let mut data = Tensor::full(&[12], 99u32, device)?;
    kernel.launch().write("data", &mut data).elements(12)?;
    assert_eq!(data.to_vec::<u32>()?, [1, 2, 3, 0, 99, 99, 99, 99, 11, 8, 9, 10]);
    Ok(())
}

fn entry_points_and_overrides(device: &Device) -> Result<()> {
    let kernel = over_data(
        "override step: u32; @compute @workgroup_size(1) fn twice() { data[0] *= 2u; }",
        "1",
        "data[0] += step;",
    )?;
    let mut data = Tensor::ones(&[1], DType::U32, device)?;
    kernel.launch().entry("main").set("step", 5).write("data", &mut data).elements(1)?;
    kernel.launch().entry("twice").write("data", &mut data).elements(1)?;
    kernel.launch().entry("main").set("step", 7).write("data", &mut data).elements(1)?;
    kernel.launch().entry("twice").write("data", &mut data).elements(0)?;
    assert_eq!(data.item::<u32>()?, 19);
    Ok(())
}

fn past_the_limits(device: &Device) -> Result<()> {
    let (limits, mut data) = (device.info().limits, Tensor::ones(&[1], DType::U32, device)?);
    let mut launch = |kernel: Result<Kernel>, workgroups| {
        kernel?.launch().write("data", &mut data).workgroups(workgroups)
    };
    assert_refused(
        launch(over_data("", "1, 2", "data[0] = 0u;"), [1, u32::MAX, 1]),
        &["4294967295", "ids"],
    );
    assert_refused(
        launch(over_data("", "128, 128", "data[0] = 0u;"), [1; 3]),
        &["[128, 128, 1]", &limits.max_workgroup_invocations.to_string()],
    );
    assert_refused(
        launch(
            over_data("var<workgroup> big: array<u32, 25000000>;", "1", "data[0] = big[i];"),
            [1; 3],
        ),
        &["100000000", &limits.max_workgroup_bytes.to_string()],
    );
    assert_eq!(data.item::<u32>()?, 1);
    let mut smaller = limits;
    smaller.max_binding_bytes = 1024;
    let mut data = Tensor::ones(&[257], DType::U32, &device.with_limits(smaller)?)?;
    assert_refused(
        over_data("", "1", "data[0] = 0u;")?.launch().write("data", &mut data).elements(1),
        &["1024", "1028"],
    );
    Ok(())
}

fn long_loops_are_right_or_refused(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let kernel = over_data(
        "",
        "8",
        "let steps = data[i]; var x = 1u; for (var k = 0u; k < steps; k++) { x = x * 3u + k; } data[i] = x; if i < 4u { return; }",
    )?;
    for steps in [1000, 100_000] {
        let mut data = Tensor::full(&[8], steps, device)?;
        kernel.launch().write("data", &mut data).elements(8)?;
        match data.to_vec::<u32>() {
            Ok(found) => assert_eq!(
                found,
                [(0..steps).fold(1u32, |x, k| x.wrapping_mul(3).wrapping_add(k)); 8]
            ),
            refusal if steps > 65_535 && device.info().name.contains("llvmpipe") => {
                assert_refused(refusal, &["loop", "65,535"])
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn heat_compiles_once_and_copies_nothing(device: &Device) -> Result<()> {
    let (device, kernel) = (&isolated(device), Kernel::new(plate::SOURCE)?);
    // Filling with zeros is a kernel too, on a GPU.
    Tensor::zeros(&[16, 16], DType::F32, device)?.eval()?;
    let before = device.stats();
    let temperatures = plate::simulate(&kernel, 16, 40, device, |_, _| Ok(()))?;
    let after = device.stats();
    assert_eq!(
        [
            after.compiles - before.compiles,
            after.launches - before.launches,
            after.copies + after.uploads + after.downloads
        ],
        [1, 42, 0]
    );
    let values = temperatures.to_vec::<f32>()?;
    assert!(
        values[9 * 16 + 12] == 1.0 && values[8 * 16 + 8] > 0.05 && values[0] == 0.0,
        "{temperatures}"
    );
    Ok(())
}

fn prints_do_nothing(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        r#"enable wgpu_debug_printf;
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        fn add(to: ptr<storage, u32, read_write>) { debugPrintf("{ // \" %u", *to); *to += 2u; }
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
            for (var step = 0u; step < 2u; step++) { add(&data[i]); }
            data[i] += vec3(vec2u(), 1u).z;
        }"#,
    )?;
    let data = kernel.launch().on(device).output("data", &[2], DType::U32).elements(2)?;
    assert_eq!(data.to_vec::<u32>()?, [5, 5]);
    Ok(())
}

fn the_checker_takes_tensors_from_any_device(device: &Device) -> Result<()> {
    let x = vector(&[1f32, 2., 3.], device);
    let mut y = x.clone();
    saxpy().launch().read("x", &x).write("y", &mut y).uniform("a", &2f32).check().elements(3)?;
    assert_eq!((y.device(), y.to_vec::<f32>()?), (device, vec![3., 6., 9.]));

    let mut data = vector(&[7u32, 8], device);
    let counts = vector(&[3u32], device);
    let kernel = over_data("", "1", "data[i] = 0u;")?;
    let checked = kernel.launch().write("data", &mut data).check().workgroups_from(&counts);
    assert_refused(checked, &["the index is 2"]);
    assert_eq!(data.to_vec::<u32>()?, [7, 8]);
    Ok(())
}

fn any_number_of_outputs(device: &Device) -> Result<()> {
    let names = ["a", "b", "c", "d"];
    let declared =
        |(at, name)| format!("@group(0) @binding({at}) var<storage, read_write> {name}: u32;");
    let declarations: String = names.iter().enumerate().map(declared).collect();
    let body = "@compute @workgroup_size(1) fn main() { a = 1u; b = 2u; c = 3u; d = 4u; }";
    let kernel = Kernel::from_sources([("bindings", &declarations[..]), ("body", body)])?;
    let launch = || kernel.launch().on(device).output("d", &[], DType::U32);
    let values = |all: &[Tensor]| all.iter().map(Tensor::item::<u32>).collect::<Result<Vec<_>>>();

    let three = launch().output("c", &[], DType::U32).output("b", &[], DType::U32);
    let (d, c, b, a) = three.output("a", &[], DType::U32).elements(1)?;
    assert_eq!(values(&[a, b, c, d])?, [1, 2, 3, 4]);
    let all = launch().outputs(["a", "b", "c"], &[], DType::U32).elements(1)?;
    assert_eq!(values(&all)?, [4, 1, 2, 3]);
    Ok(())
}
