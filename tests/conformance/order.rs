//! Sorts and scans of long rows, and of special values.

use anygpu::{DType, Device, Result, Side, Tensor, ndarray::Axis};
use fastrand::Rng;

use crate::reference::{Pair, assert_exact, assert_scaled, vector};

crate::cases! {
    Driver, Split: sorts_of_any_length, scans_of_any_length;
    Kernel: special_values, no_workgroup_memory;
    Kernel, Large: long_rows, running_sums_stay_exact;
    Host: reported_top_k, masks;
}

/// Against the standard library's stable sort, of values with many ties.
fn check_sort(rows: usize, columns: usize, k: usize, device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(columns as u64);
    let values: Vec<f32> = (0..rows * columns).map(|_| rng.i32(-500..500) as f32).collect();
    let order = |sign: f32, len: usize| -> Vec<i64> {
        let each = values.chunks(columns).flat_map(|row| {
            let mut order: Vec<i64> = (0..columns as i64).collect();
            order.sort_by_key(|&at| (sign * row[at as usize]) as i32);
            order.into_iter().take(len)
        });
        each.collect()
    };
    let x = Tensor::from_vec(values.clone(), &[rows, columns], device)?;
    assert!(x.argsort(1)?.to_vec::<i64>()? == order(1.0, columns), "{rows} rows of {columns}");
    assert!(x.top_k(k, 1)?.1.to_vec::<i64>()? == order(-1.0, k), "{k} of {rows} rows of {columns}");
    Ok(())
}

fn sorts_of_any_length(device: &Device) -> Result<()> {
    [[150, 2, 1], [70, 5, 3], [9, 33, 33], [2, 600, 7]]
        .into_iter()
        .try_for_each(|[rows, columns, k]| check_sort(rows, columns, k, device))
}

fn long_rows(device: &Device) -> Result<()> {
    [[1, 2047, 2000], [3, 5000, 1500], [2, 500_000, 20]]
        .into_iter()
        .try_for_each(|[rows, columns, k]| check_sort(rows, columns, k, device))
}

fn check_scan(x: &Pair, axis: usize) -> Result<()> {
    let [mut sums, mut scale] = [x.values.clone(), x.values.abs()];
    [&mut sums, &mut scale]
        .into_iter()
        .for_each(|all| all.accumulate_axis_inplace(Axis(axis), |before, own| *own += before));
    assert_scaled("cumsum", &x.tensor.cumsum(axis as isize)?, &sums, &scale);
    Ok(())
}

fn scans_of_any_length(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for (shape, axis) in
        [([300, 3], 1), ([2, 4500], 1), ([130, 260], 1), ([700, 5], 0), ([3, 600], 0)]
    {
        check_scan(&Pair::random(&mut rng, &shape, DType::F32, device), axis)?;
    }
    check_scan(&Pair::random(&mut rng, &[40, 50], DType::I64, device).permute(&[1, 0]), 1)?;
    check_scan(&Pair::random(&mut rng, &[3, 100], DType::F16, device), 1)
}

fn running_sums_stay_exact(device: &Device) -> Result<()> {
    check_scan(&Pair::list(vec![0.1; 3_000_001], DType::F32, device), 0)?;
    // More than a small binding holds, and than its grid covers.
    let mut limits = device.info().limits;
    (limits.max_binding_bytes, limits.max_workgroups) = (1 << 16, [2; 3]);
    let sums = Tensor::ones(&[100_000], DType::U32, &device.with_limits(limits)?)?.cumsum(0)?;
    assert!(sums.to_vec::<i64>()?.into_iter().eq(1..=100_000));
    Ok(())
}

fn no_workgroup_memory(device: &Device) -> Result<()> {
    let mut limits = device.info().limits;
    limits.max_workgroup_bytes = 0;
    let device = &device.with_limits(limits)?;
    check_scan(&Pair::random(&mut Rng::with_seed(2), &[2, 100], DType::F32, device), 1)?;
    check_sort(2, 21, 5, device)
}

fn reported_top_k(device: &Device) -> Result<()> {
    let (values, indices) = vector(&[3f32, 2., 3., 2., 1., 1.], device).top_k(2, 0)?;
    assert_eq!((values.to_vec::<f32>()?, indices.to_vec::<i64>()?), (vec![3.; 2], vec![0, 2]));
    for k in 0..=5 {
        assert_eq!(
            vector(&[1f32, 2., 5., 4., 5.], device).top_k(k, 0)?.1.to_vec::<i64>()?,
            [2, 4, 3, 1, 0][..k]
        );
    }
    Ok(())
}

fn special_values(device: &Device) -> Result<()> {
    let values = [f64::NAN, 0.0, f64::INFINITY, -0.0, -f64::NAN, -1.5, f64::NEG_INFINITY, 0.0];
    for dtype in [DType::F32, DType::BF16, DType::F64] {
        let x = Pair::list(values, dtype, device);
        assert_eq!(x.tensor.argsort(0)?.to_vec::<i64>()?, [6, 5, 1, 3, 7, 2, 0, 4], "{dtype}");
        assert_eq!(x.tensor.top_k(5, 0)?.1.to_vec::<i64>()?, [0, 4, 2, 1, 3], "{dtype}");
    }
    let x = Pair::list(values, DType::F32, device).tensor;
    assert_eq!(
        x.sorted(0)?.searchsorted(&x, Side::Left)?.to_vec::<i64>()?,
        [6, 2, 5, 2, 6, 1, 0, 2]
    );
    assert_eq!(
        x.sorted(0)?.searchsorted(&x, Side::Right)?.to_vec::<i64>()?,
        [8, 5, 6, 5, 8, 2, 1, 5]
    );
    let wide = [i64::MAX, -1, 1 << 32, i64::MIN, u32::MAX.into(), 0];
    assert_eq!(vector(&wide, device).argsort(0)?.to_vec::<i64>()?, [3, 1, 5, 4, 2, 0]);
    assert_eq!(vector(&[u32::MAX, 0, 1 << 31], device).top_k(3, 0)?.1.to_vec::<i64>()?, [0, 2, 1]);
    assert_eq!(vector(&[0, i32::MIN, i32::MAX], device).top_k(3, 0)?.1.to_vec::<i64>()?, [2, 0, 1]);
    Ok(())
}

fn masks(device: &Device) -> Result<()> {
    let x = Pair::random(&mut Rng::with_seed(3), &[3, 40, 21], DType::I32, device);
    let (mask, found) =
        (x.tensor.greater(2), || x.values.indexed_iter().filter(|(_, value)| **value > 2.0));
    for (axis, indices) in mask.nonzero()?.iter().enumerate() {
        assert_eq!(
            indices.to_vec::<i64>()?,
            found().map(|(at, _)| at[axis] as i64).collect::<Vec<_>>()
        );
    }
    assert_eq!(
        x.tensor.extract(&mask)?.to_vec::<i32>()?,
        found().map(|(_, &value)| value as i32).collect::<Vec<_>>()
    );
    assert_exact(
        "rows",
        &x.tensor.extract(&vector(&[true, false, true], device))?,
        &x.values.select(Axis(0), &[0, 2]),
    );
    assert_eq!(x.tensor.extract(&x.tensor.greater(99))?.shape(), [0]);
    Ok(())
}
