//! Following a device from outside: reads that do not block, and profiles.

use anygpu::{DType, Device, Result, Tensor};

use crate::{
    isolated,
    launches::over_data,
    reference::{assert_refused, vector},
};

crate::cases! {
    Driver, Split: reads_of_any_size;
    Driver: a_read_keeps_its_moment, profiles_count_launches_and_bytes;
    Host: a_read_reports_errors;
}

fn reads_of_any_size(device: &Device) -> Result<()> {
    let bytes: Vec<u8> = (0..5001).map(|i| (i % 251) as u8).collect();
    let whole = vector(&bytes, device);
    for range in [0..0, 3..4, 1..5001] {
        assert_eq!(whole.slice(0, range.clone())?.to_vec_async::<u8>()?.wait()?, bytes[range]);
    }
    let turned = Tensor::from_vec(vec![1f32, 2., 3., 4.], &[2, 2], device)?.t() * 2.0;
    let reading = turned.to_vec_async::<f32>()?;
    let values = if cfg!(web) { reading.wait() } else { pollster::block_on(reading) };
    assert_eq!(values?, [2., 6., 4., 8.]);
    Ok(())
}

fn a_read_keeps_its_moment(device: &Device) -> Result<()> {
    let (device, kernel) = (&isolated(device), over_data("", "4", "data[i] += 1u;")?);
    let (mut data, mut readings) = (Tensor::zeros(&[4], DType::U32, device)?, Vec::new());
    // A driver's first kernel may wait for a check of the driver.
    kernel.launch().write("data", &mut data.clone()).elements(4)?;
    let before = device.stats().waits;
    for _ in 0..5 {
        kernel.launch().write("data", &mut data).elements(4)?;
        readings.push(data.to_vec_async::<u32>()?);
        drop(data.to_vec_async::<u32>()?);
    }
    for (step, mut reading) in readings.into_iter().enumerate().rev() {
        let values = std::iter::repeat_with(|| reading.try_take()).find_map(Result::transpose);
        assert_eq!(values.unwrap()?, [step as u32 + 1; 4]);
        assert_refused(reading.try_take(), &["has ended"]);
    }
    assert_eq!(device.stats().waits, before);
    Ok(())
}

fn a_read_reports_errors(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let (values, indices) = (vector(&[1f32, 2.], device), vector(&[3, 4], device).cumsum(0)?);
    assert_refused(values.to_vec_async::<u32>(), &["f32", "u32"]);
    let read = values.take(&indices, 0).and_then(|taken| taken.to_vec_async::<f32>()?.wait());
    assert_refused(read, &["take", "7"]);
    Ok(())
}

fn profiles_count_launches_and_bytes(device: &Device) -> Result<()> {
    let (device, kernel) =
        (&isolated(device), over_data("", "4", "data[i] += 1u;")?.named("count"));
    let mut data = Tensor::zeros(&[8], DType::U32, device)?.copy()?;
    let mut launch = |times: usize| {
        (0..times).try_for_each(|_| kernel.launch().write("data", &mut data).elements(8))
    };
    launch(1)?;
    let before = device.stats();
    // More than a driver times at once.
    let ((), profile) = device.profile(|| launch(1100))?;
    let bytes = device.stats().bytes_moved - before.bytes_moved;
    assert_eq!(Vec::from_iter(profile.kernels.keys()), ["count"]);
    let totals = profile.kernels["count"];
    assert_eq!((totals.launches, totals.bytes, profile.launches.len()), (1100, bytes, 1100));
    assert_eq!(totals.time, profile.launches.iter().map(|launch| launch.time).sum());
    assert!(profile.launches.is_sorted_by_key(|launch| launch.start));
    assert!(profile.to_string().contains("count"), "{profile}");
    assert_eq!(data.to_vec::<u32>()?, [1101; 8]);
    Ok(())
}
