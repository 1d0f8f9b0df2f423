//! Joining and picking.

use anygpu::{
    DType, Device, Result, Tensor,
    ndarray::{Axis, concatenate, stack},
};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{Pair, assert_exact, assert_refused},
};

crate::cases! {
    Driver, Split: transposes, taking;
    Kernel, Split: joining;
    Host: index_dtypes_and_shapes, indices_out_of_range, random_views;
}

/// One of each size.
const SIZES: [DType; 4] = [DType::U8, DType::F16, DType::F32, DType::F64];

fn transposes(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(4);
    for (dtype, shape) in
        SIZES.into_iter().zip([[2, 36, 20], [1, 72, 40], [3, 37, 18], [1, 130, 3]])
    {
        let x = Pair::random(&mut rng, &shape, dtype, device).permute(&[0, 2, 1]);
        assert_exact("transpose", &x.tensor, &x.values);
    }
    let x = Pair::random(&mut rng, &[44, 44], DType::I32, device);
    assert_exact("a chain", &(&x.tensor - x.tensor.t()), &(&x.values - &x.values.t()));
    Ok(())
}

fn joining(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for dtype in SIZES {
        let parts =
            [5, 0, 1, 37].map(|columns| Pair::random(&mut rng, &[51, columns], dtype, device));
        let tensors = parts.each_ref().map(|part| &part.tensor);
        assert_exact(
            "concatenate",
            &Tensor::concatenate(&tensors, -1)?,
            &concatenate(Axis(1), &parts.each_ref().map(|part| part.values.view())).unwrap(),
        );
        let [a, b] = [0..5, 1..6].map(|range| parts[3].slice(1, range));
        for axis in [0, 2] {
            assert_exact(
                "stack",
                &Tensor::stack(&[&a.tensor, &b.tensor], axis as isize)?,
                &stack(Axis(axis), &[a.values.view(), b.values.view()]).unwrap(),
            );
        }
    }
    Ok(())
}

fn taking(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for (dtype, shape, axis) in SIZES
        .map(|dtype| (dtype, [70, 3, 11], 0))
        .into_iter()
        .chain([(DType::U8, [3, 5, 201], 2), (DType::F32, [3, 50, 8], 1)])
    {
        let x = Pair::random(&mut rng, &shape, dtype, device);
        let picks: Vec<_> = (0..23).map(|_| rng.usize(..shape[axis])).collect();
        let from_either_end = picks
            .iter()
            .map(|&pick| pick as i64 - if rng.bool() { shape[axis] as i64 } else { 0 })
            .collect();
        assert_exact(
            "take",
            &x.tensor.take(&Tensor::from_vec(from_either_end, &[23], device)?, axis as isize)?,
            &x.values.select(Axis(axis), &picks),
        );
    }
    Ok(())
}

fn index_dtypes_and_shapes(device: &Device) -> Result<()> {
    let x = Tensor::from_vec(vec![10, 11, 12, 13, 14, 15], &[3, 2], device)?;
    for dtype in [DType::U8, DType::I32, DType::U32] {
        let taken = x.take(&Pair::list([2.0, 0.0], dtype, device).tensor.reshape(&[2, 1])?, 0)?;
        assert_eq!((taken.shape(), taken.to_vec::<i32>()?), (&[2, 1, 2][..], vec![14, 15, 10, 11]));
    }
    assert_eq!(x.t().take(&Tensor::full(&[], 1i64, device)?, 0)?.to_vec::<i32>()?, [11, 13, 15]);
    assert_eq!(x.take(&Tensor::zeros(&[0], DType::I64, device)?, 1)?.shape(), [3, 0]);
    Ok(())
}

fn indices_out_of_range(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Tensor::from_vec(vec![1f32, 2., 3.], &[3], device)?;
    let take = |index: i64| x.take(&Tensor::from_vec(vec![0, index], &[2], device)?, 0);
    for index in [3, -4, 1 << 32, i64::MIN] {
        let taken = take(index)?;
        let derived = (&taken + 1.0).sum_all()?;
        assert_eq!(x.to_vec::<f32>()?, [1., 2., 3.], "other tensors are not affected");
        assert_refused(derived.item::<f32>(), &[&index.to_string(), "size 3"]);
        assert_refused(taken.into_vec::<f32>(), &["out of range"]);
        device.sync()?;
    }
    take(7)?;
    (0..200).try_for_each(|_| take(1).map(drop))?;
    assert_refused(device.sync(), &["index 7"]);
    device.sync()
}

/// Seeded chains of views, on tensors of any element size.
fn random_views(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    for turn in 0..24 {
        let shape: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.usize(1..7)).collect();
        let mut x = Pair::strided(&mut rng, &shape, SIZES[turn % 4], device);
        for _ in 0..3 {
            let mut shape = x.tensor.shape().to_vec();
            x = match rng.u8(..3) {
                0 => x.broadcast(&[&[2], &shape[..]].concat()),
                1 => x.slice(0, shape[0] / 2..shape[0]),
                _ => {
                    rng.shuffle(&mut shape);
                    x.reshape(&shape)
                }
            };
        }
        assert_exact("views", &x.tensor, &x.values);
    }
    Ok(())
}
