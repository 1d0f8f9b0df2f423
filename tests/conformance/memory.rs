//! The pool, the user's limit, and when the host waits.

use anygpu::{Api, DType, Device, Error, Result, Tensor};

use crate::{isolated, reference::assert_refused};

crate::cases! {
    Driver: nothing_waits_but_the_read;
    Driver, Large: large_transfers;
    Host, GpuOnly: a_steady_loop_allocates_nothing;
    Host: memory_is_given_back, a_limit_holds,
        indices_stay_on_the_device;
}

fn on_gpu(device: &Device, count: u64) -> u64 {
    if device.info().api == Api::Cpu { 0 } else { count }
}

/// From a GPU's driver. `tests/api` watches the heap for the CPU.
fn a_steady_loop_allocates_nothing(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let step = || {
        let tensors = (0..2000).map(|len| Tensor::from_vec(vec![1u8; 1 + len], &[1 + len], device));
        tensors.collect::<Result<Vec<_>>>().map(|_| device.stats().allocations)
    };
    assert_eq!([step()?, step()?, step()?], [2000; 3]);
    Ok(())
}

fn memory_is_given_back(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let kept = Tensor::from_vec(vec![2f32; 1024], &[1024], device)?;
    drop(Tensor::from_vec(vec![1f32; 1 << 18], &[1 << 18], device)?);
    assert_eq!(device.stats().reserved_bytes, on_gpu(device, 4096 + (1 << 20)));
    device.release_memory()?;
    assert_eq!(device.stats().reserved_bytes, on_gpu(device, 4096));
    assert_eq!(kept.to_vec::<f32>()?, [2.0; 1024]);
    Ok(())
}

fn a_limit_holds(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let kilobytes =
        |count: usize| Tensor::from_vec(vec![7u8; 1024 * count], &[1024 * count], device);
    device.set_memory_limit(Some(100 * 1024))?;
    drop(kilobytes(64)?);
    let most = kilobytes(99)?;
    assert!(device.stats().reserved_bytes <= 100 * 1024, "the pool makes room");
    assert!(matches!(kilobytes(2), Err(Error::OutOfMemory { requested: 2048, .. })));
    assert_refused((&most + 1).eval(), &["101376", "102400"]);
    device.set_memory_limit(None)?;
    assert_eq!((&most + 1).max_all()?.item::<u8>()?, 8);
    Ok(())
}

fn nothing_waits_but_the_read(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let mut sum = Tensor::from_vec(vec![0f32; 8], &[8], device)?;
    for _ in 0..300 {
        sum = (sum + Tensor::from_vec(vec![1f32; 8], &[8], device)?).eval()?;
    }
    assert_eq!((sum.to_vec::<f32>()?, device.stats().waits), (vec![300.0; 8], on_gpu(device, 1)));
    Ok(())
}

fn indices_stay_on_the_device(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let mut x = Tensor::arange(0..1000, DType::I32, device)?;
    let next = Tensor::arange(-999..1, DType::I32, device)?;
    // The first one may wait for a check of the device's subgroups.
    x.take(&next, 0)?.to_vec::<i32>()?;
    let before = device.stats();
    for _ in 0..200 {
        x = x.take(&next, 0)?;
    }
    assert_eq!(x.slice(0, ..2)?.to_vec::<i32>()?, [200, 201]);
    let after = device.stats();
    let costs = [after.waits - before.waits, after.downloads - before.downloads];
    assert_eq!(costs, [on_gpu(device, 1); 2]);
    Ok(())
}

/// Several staging buffers' worth, from and to odd places.
fn large_transfers(device: &Device) -> Result<()> {
    let values: Vec<u8> = (0..90_000_003u32).map(|at| (at % 251) as u8).collect();
    let x = Tensor::from_vec(values.clone(), &[values.len()], device)?;
    assert!(x.slice(0, 1..)?.to_vec::<u8>()? == values[1..]);
    Ok(())
}
