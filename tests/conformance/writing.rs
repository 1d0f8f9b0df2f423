//! Writing into tensors: what it costs, repeated indices, and bad ones.

use anygpu::{DType, Device, Result, Tensor, f16};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{Pair, assert_refused, assert_scaled, vector},
};

crate::cases! {
    Driver, Split: long_runs_of_one_index;
    Kernel: bad_indices_write_nowhere;
    Host: a_cache_grows_by_a_row, counts, bits_are_reinterpreted;
    Sweep, Large: a_million_updates;
}

fn a_cache_grows_by_a_row(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let mut cache = Tensor::zeros(&[2, 500, 8], DType::F32, device)?.eval()?;
    let row = Tensor::ones(&[2, 1, 8], DType::F32, device)?.eval()?;
    cache.assign(&[0, 0, 0], &row)?;
    let before = device.stats();
    for at in 1..4 {
        // This is pending, and holds the cache until it is computed.
        let next = cache.slice(1, at - 1..at)? + 1.0;
        cache.assign(&[0, at, 0], &next)?;
    }
    let after = device.stats();
    assert_eq!((after.copies, after.bytes_moved - before.bytes_moved), (0, 3 * 4 * 64));
    let view = cache.at(&[1])?.index_axis(1, -1)?.slice(0, ..5)?;
    cache.assign(&[1, 0, 0], &cache.at(&[0, 3])?)?;
    assert_eq!(
        (view.to_vec::<f32>()?, cache.at(&[1, 0, 7])?.item::<f32>()?),
        (vec![1., 2., 3., 4., 0.], 4.)
    );
    assert_refused(cache.assign(&[0, 500, 0], &row), &["[2, 500, 8]", "[0, 500, 0]", "axis 1"]);
    Ok(())
}

fn long_runs_of_one_index(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    let picks: Vec<u32> =
        (0..700).map(|_| [0, 0, 0, 5, 5, 299, rng.u32(..300)][rng.usize(..7)]).collect();
    let (mut x, new) = (
        Pair::random(&mut rng, &[300, 2], DType::F32, device),
        Pair::random(&mut rng, &[700, 2], DType::F32, device),
    );
    let mut scale = x.values.abs();
    for (at, value) in new.values.indexed_iter() {
        let target = [picks[at[0]] as usize, at[1]];
        (x.values[target], scale[target]) = (x.values[target] + value, scale[target] + value.abs());
    }
    x.tensor.index_add(&vector(&picks, device), &new.tensor, 0)?;
    assert_scaled("index_add", &x.tensor, &x.values, &scale);
    Ok(())
}

fn a_million_updates(device: &Device) -> Result<()> {
    const COUNT: usize = 1_000_000;
    let (device, mut launches) = (&isolated(device), Vec::new());
    let updates = Tensor::full(&[COUNT], 0.1f32, device)?.eval()?;
    for spread in [1, COUNT] {
        let indices =
            vector(&(0..COUNT).map(|at| (at * 7 % spread) as u32).collect::<Vec<_>>(), device);
        let (mut sums, before) =
            (Tensor::zeros(&[COUNT], DType::F32, device)?, device.stats().launches);
        sums.index_add(&indices, &updates, 0)?;
        launches.push(device.stats().launches - before);
        let error = sums.at(&[0])?.item::<f32>()? / (0.1 * (COUNT / spread) as f32) - 1.0;
        assert!(error.abs() < 1e-5, "{error}");
    }
    assert_eq!(launches[0], launches[1]);
    let (mut ones, first) = (
        Tensor::zeros(&[3], DType::F32, device)?,
        Tensor::zeros(&[COUNT], DType::U32, device)?.eval()?,
    );
    ones.index_add(&first, &updates.ones_like().eval()?, 0)?;
    assert_eq!(ones.to_vec::<f32>()?, [1e6, 0., 0.]);
    Ok(())
}

fn counts(device: &Device) -> Result<()> {
    let (mut x, indices) = (Tensor::zeros(&[3], DType::F32, device)?, vector(&[0, 2, 0], device));
    x.index_add(&indices, &Tensor::full(&[], 1f32, device)?, 0)?;
    assert_eq!(
        (x.to_vec::<f32>()?, indices.bincount(4)?.to_vec::<i64>()?),
        (vec![2., 0., 1.], vec![2, 0, 1, 0])
    );
    assert_eq!(indices.one_hot(3, DType::U8)?.to_vec::<u8>()?, [1, 0, 0, 0, 0, 1, 1, 0, 0]);
    // In f16, 2048 + 1 is 2048.
    let mut half = Tensor::full(&[1], f16::from_f32(2048.0), device)?;
    half.index_add(
        &Tensor::zeros(&[4], DType::I32, device)?,
        &Tensor::full(&[], f16::ONE, device)?,
        0,
    )?;
    assert_eq!(half.item::<f16>()?.to_f32(), 2052.0);
    Ok(())
}

fn bad_indices_write_nowhere(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let [before, x, after] = [0; 3].map(|_| vector(&[1f32; 3], device));
    for index in [3, -4, 1 << 32, i64::MIN] {
        let (indices, text) = (vector(&[0, index], device), index.to_string());
        let [mut put, mut added] = [x.clone(), x.clone()];
        put.put_along_axis(&indices, &vector(&[7f32; 2], device), 0)?;
        added.index_add(&indices, &vector(&[7f32; 2], device), 0)?;
        for (op, result) in [
            ("put_along_axis", put),
            ("index_add", added),
            ("take_along_axis", x.take_along_axis(&indices, 0)?),
            ("bincount", indices.bincount(3)?),
            ("one_hot", indices.one_hot(3, DType::F32)?),
        ] {
            assert_refused(
                result.to(&Device::cpu().with_limits(Device::cpu().info().limits)?),
                &[op, &text, "3"],
            );
        }
    }
    assert_refused(vector(&[-1], device).bincount(3)?.to_vec::<i64>(), &["-1", "0..3"]);
    assert!([before, x, after].iter().all(|x| x.to_vec::<f32>().unwrap() == [1.; 3]));
    device.sync()
}

fn bits_are_reinterpreted(device: &Device) -> Result<()> {
    let words = [0x7fa0_0001u32, 1, 0x8000_0000, 0xfc01_7c01];
    let x = vector(&words, device);
    for dtype in [DType::F32, DType::F16, DType::F64, DType::U8] {
        assert_eq!(x.view(dtype)?.view(DType::U32)?.to_vec::<u32>()?, words);
    }
    assert_eq!(
        x.reshape(&[2, 2])?.t().view(DType::I64)?.to_vec::<i64>()?,
        [0x8000_0000_7fa0_0001u64 as i64, 0xfc01_7c01_0000_0001u64 as i64]
    );
    assert_refused(x.slice(0, 1..)?.view(DType::F64), &["12 bytes", "f64"]);
    Ok(())
}
