//! Pending work stays bounded in length and in memory, and is cut at places that a program decides.

use anygpu::{DType, Device, Error, Result, Tensor};

use crate::{fusion::launches, isolated};

crate::cases! {
    Host: sums_of_gradients_hold_little, a_formula_over_large_tensors_is_one_kernel,
        running_out_of_memory_spoils_nothing, clones_change_no_bits, loops_settle_on_their_kernels;
    Host, Large: long_loops_stay_bounded, deep_graphs_after_failures;
}

fn long_loops_stay_bounded(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let mut x = Tensor::from_vec(vec![0u32; 4], &[4], device)?;
    for _ in 0..1_000_000 {
        x += 1;
    }
    assert!(
        device.stats().live_bytes <= 32 && device.stats().compiles <= 2,
        "{:?}",
        device.stats()
    );
    assert_eq!(x.to_vec::<u32>()?, [1_000_000; 4]);
    // Pending work of any length can be dropped unread.
    drop((0..100_000).fold(x, |x, _| x + 1));
    Ok(())
}

const LEN: usize = 1 << 16;
const BYTES: u64 = 4 * LEN as u64;

fn large(value: f32, device: &Device) -> Result<Tensor> {
    Tensor::from_vec(vec![value; LEN], &[LEN], device)
}

fn sums_of_gradients_hold_little(device: &Device) -> Result<()> {
    type Update = (fn(&Tensor, &Tensor) -> Tensor, fn(f32, f32) -> f32);
    let updates: [Update; 3] = [
        (|sum, new| sum + new, |sum, new| sum + new),
        (|old, new| old * 0.5 + new * 0.5, |old, new| old * 0.5 + new * 0.5),
        (|old, new| (new - old) * 0.25 + old, |old, new| (new - old) * 0.25 + old),
    ];
    let device = &isolated(device);
    for (update, reference) in updates {
        let (mut total, mut expected) = (Tensor::zeros(&[LEN], DType::F32, device)?, 0.0);
        for step in 0..10 {
            total = update(&total, &large(step as f32, device)?);
            expected = reference(expected, step as f32);
            assert!(device.stats().live_bytes <= 2 * BYTES, "step {step}: {:?}", device.stats());
        }
        assert_eq!(total.to_vec::<f32>()?, [expected; LEN]);
    }
    Ok(())
}

fn a_formula_over_large_tensors_is_one_kernel(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let [a, b, c, d] = [1.0, 2.0, 3.0, 4.0].map(|value| large(value, device).unwrap());
    assert_eq!(launches(device, || (&a * &b + &c * &d + &a).eval()), 1);
    Ok(())
}

fn count_without_memory(steps: u32, device: &Device) -> Result<Tensor> {
    let mut count = Tensor::from_vec(vec![0u32; 1000], &[1000], device)?;
    device.set_memory_limit(Some(4500))?;
    for _ in 0..steps {
        count += 1;
    }
    assert!(matches!(count.to_vec::<u32>(), Err(Error::OutOfMemory { .. })));
    device.set_memory_limit(None).map(|()| count)
}

fn running_out_of_memory_spoils_nothing(device: &Device) -> Result<()> {
    assert_eq!(count_without_memory(200, &isolated(device))?.to_vec::<u32>()?, [200; 1000]);
    Ok(())
}

fn deep_graphs_after_failures(device: &Device) -> Result<()> {
    let device = &isolated(device);
    drop(count_without_memory(200_000, device)?);
    assert_eq!(count_without_memory(200_000, device)?.to_vec::<u32>()?, [200_000; 1000]);
    Ok(())
}

/// A step of Runge and Kutta's method for Lorenz's system. `see` is shown every value on the way.
fn lorenz_step(state: &[Tensor; 3], see: &mut impl FnMut(&Tensor)) -> [Tensor; 3] {
    let mut slope = |[x, y, z]: &[Tensor; 3]| {
        let slopes = [(y - x) * 10.0, x * (28f64 - z) - y, x * y - z * (8.0 / 3.0)];
        [x, y, z].into_iter().chain(&slopes).for_each(&mut *see);
        slopes
    };
    let ahead = |slopes: &[Tensor; 3], time: f64| [0, 1, 2].map(|i| &state[i] + &slopes[i] * time);
    let first = slope(state);
    let second = slope(&ahead(&first, 0.005));
    let third = slope(&ahead(&second, 0.005));
    let fourth = slope(&ahead(&third, 0.01));
    ahead(&[0, 1, 2].map(|i| &first[i] + (&second[i] + &third[i]) * 2.0 + &fourth[i]), 0.01 / 6.0)
}

fn lorenz_start(device: &Device) -> [Tensor; 3] {
    [1, 2, 3].map(|seed| {
        Tensor::normal(&[100], seed, &Device::cpu()).unwrap().to(device).unwrap().eval().unwrap()
    })
}

fn clones_change_no_bits(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let weight = Tensor::normal(&[100, 100], 4, &Device::cpu())?.to(device)?.eval()?;
    let run = |holds_clones: bool| -> Result<(Vec<u32>, u64)> {
        let mut clones = Vec::new();
        let mut see = |x: &Tensor| clones.extend(holds_clones.then(|| x.clone()));
        let mut state = lorenz_start(device);
        let before = device.stats().launches;
        for _ in 0..4 {
            state = lorenz_step(&state, &mut see);
        }
        let product = (&state[0] * &state[1] + &state[2]).matmul(&weight)?;
        see(&product);
        let result = product * 0.3 + &state[0];
        let bits = result.to_vec::<f32>()?.into_iter().map(f32::to_bits).collect();
        Ok((bits, device.stats().launches - before))
    };
    assert_eq!(run(false)?, run(true)?);
    Ok(())
}

fn loops_settle_on_their_kernels(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let mut state = lorenz_start(device);
    let mut compiles_after = |steps: usize| {
        for _ in 0..steps {
            state = lorenz_step(&state, &mut |_| ());
        }
        device.stats().compiles
    };
    let settled = compiles_after(30);
    assert!(settled <= 24, "{settled} kernels");
    assert_eq!(compiles_after(100), settled);
    Ok(())
}
