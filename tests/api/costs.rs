//! Work that could hang, or take far more time or memory than it needs.

use std::sync::Mutex;

use anygpu::{AttentionOptions, DType, Device, Result, Tensor, WindowOptions, value_and_grad};

use crate::{assert_refused, host_memory::allocated_by};

/// Its counts are its own.
fn own_cpu() -> Result<Device> {
    Device::cpu().with_limits(Device::cpu().info().limits)
}

#[cfg(feature = "linalg")]
#[test]
fn a_factorisation_waits_for_no_thread_of_the_callers() -> Result<()> {
    let a = (Tensor::eye(300, DType::F32, &Device::cpu())? * 4).eval()?;
    let lock = Mutex::new(());
    rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|_| {
                let _held = lock.lock().unwrap();
                assert_eq!(
                    anygpu::linalg::inv(&a).unwrap().sum_all().unwrap().item::<f32>().unwrap(),
                    75.0
                );
            });
        }
    });
    Ok(())
}

#[test]
fn a_sort_waits_for_no_other_thread() -> Result<()> {
    let x = Tensor::permutation(131_075, 0, &Device::cpu())?;
    let lock = Mutex::new(());
    for threads in [2, 3, 8] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|_| {
                    let _held = lock.lock().unwrap();
                    assert!(
                        x.sorted(0).unwrap().to_vec::<i64>().unwrap().into_iter().eq(0..131_075)
                    );
                    assert_eq!(
                        x.cast(DType::F32)
                            .sorted(0)
                            .unwrap()
                            .at(&[7])
                            .unwrap()
                            .item::<f32>()
                            .unwrap(),
                        7.0
                    );
                });
            }
        });
    }
    Ok(())
}

#[test]
fn filling_by_rows_has_a_linear_gradient() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        let device = &own_cpu()?;
        let row = Tensor::ones(&[64], dtype, device)?;
        let (_, gradient) = value_and_grad(&row, |row| {
            let mut all = Tensor::zeros(&[10_000, 64], dtype, device)?;
            (0..10_000).try_for_each(|index| all.assign(&[index, 0], row))?;
            all.sum_all()
        })?;
        assert_eq!(
            gradient.cast(DType::F64).to_vec::<f64>()?[0],
            if dtype == DType::F32 { 10_000.0 } else { 9984.0 }
        );
        assert!(device.stats().bytes_moved < 40_000_000, "{:?}", device.stats());
    }

    let device = &own_cpu()?;
    let (_, gradient) = value_and_grad(&Tensor::ones(&[1, 64], DType::F32, device)?, |row| {
        let mut all = Tensor::zeros(&[2000, 64], DType::F32, device)?;
        for index in 0..2000 {
            all.put_along_axis(&Tensor::from_vec(vec![index], &[1, 1], device)?, row, 0)?;
        }
        all.sum_all()
    })?;
    assert_eq!(gradient.to_vec::<f32>()?, [2000.0; 64]);
    assert!(device.stats().bytes_moved < 40_000_000, "{:?}", device.stats());
    Ok(())
}

#[test]
fn rows_that_read_the_row_before_take_linear_memory() -> Result<()> {
    let device = &own_cpu()?;
    let (_, gradient) = value_and_grad(&Tensor::ones(&[64], DType::F32, device)?, |factor| {
        let mut all = Tensor::ones(&[2000, 64], DType::F32, device)?;
        for index in 1..2000 {
            let before = all.at(&[index as isize - 1])?;
            all.assign(&[index, 0], &(&before * factor))?;
        }
        assert!(device.stats().live_bytes < 4 * 2000 * 64 * 4, "{:?}", device.stats());
        all.at(&[-1])?.sum_all()
    })?;
    assert_eq!(gradient.to_vec::<f32>()?, [1999.0; 64]);
    Ok(())
}

#[test]
fn the_gradient_of_a_wide_pool_takes_memory_like_its_input() -> Result<()> {
    let (rising, overlapping) = (
        Tensor::arange(0..40_000, DType::F32, &Device::cpu())?,
        WindowOptions::default().stride(&[1]),
    );
    let bytes = allocated_by(|| {
        let (_, gradient) =
            value_and_grad(&rising, |x| x.max_pool(&[4000], &overlapping)?.sum_all()).unwrap();
        assert!(
            gradient
                .to_vec::<f32>()
                .unwrap()
                .into_iter()
                .eq((0..40_000).map(|at| f32::from(at >= 3999)))
        );
    });
    assert!(bytes < 5_000_000, "{bytes}");

    let device = &own_cpu()?;
    device.set_memory_limit(Some(1_000_000))?;
    let ones = Tensor::ones(&[8000], DType::F16, device)?;
    let (_, gradient) = value_and_grad(&ones, |x| x.avg_pool(&[1000], &overlapping)?.sum_all())?;
    assert_eq!(gradient.at(&[4000])?.cast(DType::F32).item::<f32>()?, 1.0);
    Ok(())
}

#[test]
fn huge_requests_are_refused_at_once() -> Result<()> {
    let one = Tensor::from_slice(&[1f32], &[1], &Device::cpu())?;
    let huge = one.broadcast_to(&[1 << 40])?;
    assert_refused(huge.split(1 << 40, 0), &["1099511627776", "limit"]);
    assert_refused(one.slice(0, ..0)?.split(1 << 40, 0), &["limit"]);
    assert_refused(huge.softmax(0), &["out of memory"]);
    assert_refused(huge.layer_norm(0, 1e-5), &["out of memory"]);
    let [few, many] = [&one, &huge].map(|x| x.reshape_signed(&[1, 1, -1, 1]).unwrap());
    assert_refused(few.attention(&many, &many, &AttentionOptions::default()), &["out of memory"]);
    assert_refused(many.attention(&few, &few, &AttentionOptions::default()), &["out of memory"]);
    assert_refused(Tensor::einsum(&["i"; 300].join(","), &[&one; 300]), &["300", "64"]);
    assert_eq!(Tensor::einsum(&["i"; 64].join(","), &[&one; 64])?.item::<f32>()?, 1.0);
    Ok(())
}

#[test]
fn a_save_removes_what_killed_ones_left() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [killed, running] =
        ["killed", "running"].map(|name| folder.path().join(format!(".anygpu-{name}.partial")));
    std::fs::write(&killed, "half").unwrap();
    let writer = std::fs::File::create(&running).unwrap();
    writer.lock().unwrap();
    Tensor::ones(&[1], DType::F32, &Device::cpu())?.save_npy(folder.path().join("x.npy"))?;
    assert!(!killed.exists() && running.exists());
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
    Ok(())
}
