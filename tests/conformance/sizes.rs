//! Tensors past a device's binding size and workgroup count, and requests past all its memory.

use anygpu::{DType, Device, Error, Result, Tensor};

use crate::{launches::over_data, reference::assert_refused};

crate::cases! {
    Driver: windows_and_pieces;
    Driver, Large: past_the_binding_limit;
    Kernel, Large: past_the_workgroup_limit;
    Host: impossible_requests;
    Sweep, Large: six_hundred_megabytes;
}

/// The planner is the same on every route, but each driver binds its windows and starts its pieces.
fn windows_and_pieces(device: &Device) -> Result<()> {
    let device = &crate::reach::tight(device);
    let values: Vec<u32> = (0..5003).collect();
    let x = Tensor::from_slice(&values, &[values.len()], device)?.slice(0, 8..)?;
    assert_eq!((x + 1).to_vec::<u32>()?, Vec::from_iter(9..5004));

    let mut ids = Tensor::from_slice(&[0u32; 20], &[20], device)?;
    over_data("", "2", "data[i] = group.x;")?.launch().write("data", &mut ids).elements(20)?;
    assert_eq!(ids.to_vec::<u32>()?, Vec::from_iter((0..20).map(|i| i / 2)));
    Ok(())
}

fn past_the_binding_limit(device: &Device) -> Result<()> {
    let len = 33_554_433;
    let twos = (Tensor::from_vec(vec![1f32; len], &[len], device)? + 1.0).into_vec::<f32>()?;
    assert!(twos.len() == len && twos.iter().all(|&value| value == 2.0));
    Ok(())
}

/// A workgroup covers 1024 elements.
fn past_the_workgroup_limit(device: &Device) -> Result<()> {
    let len = 65_535 * 1024 + 5;
    let doubled = (Tensor::from_vec(vec![3u8; len], &[len], device)? * 2).into_vec::<u8>()?;
    assert!(doubled.len() == len && doubled.iter().all(|&value| value == 6));
    Ok(())
}

fn six_hundred_megabytes(device: &Device) -> Result<()> {
    let (rows, columns) = (10_000, 15_000);
    if device.info().limits.max_buffer_bytes < 600_000_000 {
        assert_refused(Tensor::zeros(&[rows, columns], DType::F32, device), &["600000000"]);
        return Ok(());
    }
    let value = |row: usize, column: usize| (row % 7 * 10 + column % 5) as f32;
    let x = Tensor::from_vec(
        (0..rows).flat_map(|row| (0..columns).map(move |column| value(row, column))).collect(),
        &[rows, columns],
        device,
    )?;
    let transposed = (x.t() + 1.0).into_vec::<f32>()?;
    assert!(transposed.chunks(rows).enumerate().all(|(column, values)| {
        values.iter().enumerate().all(|(row, &found)| found == value(row, column) + 1.0)
    }));
    drop(transposed);

    let sums = |count: usize, terms: usize, term: &dyn Fn(usize, usize) -> f32| {
        let period: Vec<f32> =
            (0..35).map(|at| (0..terms).map(|other| term(at, other)).sum()).collect();
        (0..count).map(|at| period[at % 35]).collect::<Vec<_>>()
    };
    let (row_sums, column_sums) =
        (sums(rows, columns, &value), sums(columns, rows, &|column, row| value(row, column)));
    assert!(
        x.sum(&[1])?.to_vec::<f32>()? == row_sums && x.sum(&[0])?.to_vec::<f32>()? == column_sums
    );
    for (matrix, sums) in [(x.clone(), row_sums), (x.t(), column_sums)] {
        let product = matrix
            .matmul(&Tensor::ones(&[matrix.shape()[1], 4], DType::F32, device)?)?
            .to_vec::<f32>()?;
        assert!(product.chunks(4).zip(sums).all(|(row, sum)| row == [sum; 4]));
    }
    let last = x.take(&Tensor::from_vec(vec![-1, 0], &[2], device)?, 0)?.slice(1, columns - 1..)?;
    assert_eq!(last.to_vec::<f32>()?, [value(rows - 1, columns - 1), value(0, columns - 1)]);
    Ok(())
}

#[cfg_attr(
    web,
    expect(arithmetic_overflow, reason = "browsers have `large_products` in its place")
)]
fn impossible_requests(device: &Device) -> Result<()> {
    let limit = device.info().limits.max_buffer_bytes.to_string();
    let tall = Tensor::from_vec(vec![1f32], &[1, 1], device)?.broadcast_to(&[1 << 19, 1])?;
    for request in [
        Tensor::zeros(&[1 << 38], DType::F32, device),
        (&tall + tall.t()).eval(),
        tall.matmul(&tall.t()),
        tall.broadcast_to(&[1 << 19; 2])?.contiguous(),
    ] {
        assert!(matches!(request, Err(Error::OutOfMemory { .. })));
        assert_refused(request, &["1099511627776", &limit]);
    }
    assert_refused(
        Tensor::zeros(&[usize::MAX, 2], DType::F32, device),
        &[&usize::MAX.to_string(), "limit"],
    );
    assert_refused(tall.broadcast_to(&[1 << 40, 1 << 19, 1 << 19]), &["limit"]);
    assert_eq!((tall.slice(0, ..2)? + 1.0).to_vec::<f32>()?, [2.0; 2]);
    Ok(())
}
