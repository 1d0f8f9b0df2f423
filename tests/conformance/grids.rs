//! Launches that are larger than a device takes at once, or whose size is in a tensor.

use anygpu::{Api, DType, Device, Kernel, Result, Tensor};

use crate::{
    isolated,
    launches::over_data,
    reference::{assert_refused, vector},
};

crate::cases! {
    Driver, Split: every_id_is_right;
    Driver: counts_from_a_tensor, counts_past_the_limits;
    Driver, Large: five_million_elements;
}

fn every_id_is_right(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        "@group(0) @binding(0) var<storage, read_write> seen: array<u32>;
        struct Ids { @builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32 }
        fn digits(v: vec3<u32>) -> u32 { return dot(v, vec3(100u, 10u, 1u)); }
        @compute @workgroup_size(2, 1, 1)
        fn main(@builtin(global_invocation_id) id: vec3<u32>, ids: Ids, @builtin(num_workgroups) all: vec3<u32>) {
            seen[(id.z * 5u + id.y) * 14u + id.x] += 10000u * digits(all) + 10u * digits(ids.group) + ids.local;
        }",
    )?;
    let seen =
        kernel.launch().on(device).output("seen", &[3, 5, 14], DType::U32).workgroups([7, 5, 3])?;
    let ids = |i: u32| 7_530_000 + i % 14 / 2 * 1000 + i / 14 % 5 * 100 + i / 70 * 10 + i % 2;
    assert_eq!(seen.to_vec::<u32>()?, Vec::from_iter((0..210).map(ids)));
    Ok(())
}

fn five_million_elements(device: &Device) -> Result<()> {
    let kernel = over_data("", "64", "data[i] += i + 3u * group.x;")?;
    let data =
        kernel.launch().on(device).output("data", &[5_000_000], DType::U32).elements(5_000_000)?;
    assert!(data.to_vec::<u32>()?.into_iter().eq((0..5_000_000).map(|i| i + i / 64 * 3)));
    Ok(())
}

fn counts_from_a_tensor(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let kernel = Kernel::new(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(1)
        fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) all: vec3<u32>) {
            data[3u * id.y + id.x] = 10u * all.x + all.y;
        }",
    )?;
    for (counts, expected) in [
        (vector(&[1i32, 1], device) + 1, [22, 22, 0, 22, 22, 0]),
        (vector(&[3u32], device), [31, 31, 31, 0, 0, 0]),
        (vector(&[3i64, 2, 0], device), [0; 6]),
    ] {
        let before = device.stats().downloads;
        let data = kernel.launch().output("data", &[6], DType::U32).workgroups_from(&counts)?;
        if !matches!(device.info().api, Api::Cuda | Api::OpenCl) {
            assert_eq!(device.stats().downloads, before);
        }
        assert_eq!(data.to_vec::<u32>()?, expected);
    }
    let launch = || kernel.launch().output("data", &[6], DType::U32);
    assert_refused(launch().workgroups_from(&vector(&[1f32], device)), &["f32"]);
    assert_refused(launch().workgroups_from(&vector(&[1; 4], device)), &["one to three"]);
    Ok(())
}

fn counts_past_the_limits(device: &Device) -> Result<()> {
    let (device, kernel) = (&isolated(device), over_data("", "1", "data[0] = 7u;")?);
    for count in [-1, i64::from(device.info().limits.max_workgroups[1]) + 1] {
        let mut data = Tensor::ones(&[1], DType::U32, device)?;
        let counts = vector(&[1, count], device);
        let launched = kernel.launch().write("data", &mut data).workgroups_from(&counts);
        let read = launched.and_then(|()| data.to_vec::<u32>());
        assert_refused(read, &["did not run", &count.to_string()]);
    }
    assert_eq!((vector(&[1, 2], device) + 1).to_vec::<i32>()?, [2, 3]);
    Ok(())
}
