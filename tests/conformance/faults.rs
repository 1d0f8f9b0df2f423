//! Sharing a device between threads, and the order of its queue.

use anygpu::{Device, Result, Tensor};
use rayon::prelude::*;

crate::cases! {
    Driver: uploads_do_not_overtake_queued_work;
    Driver, Large: many_threads;
    Host, Large: inside_a_rayon_pool;
}

/// Each upload gets the buffer that the previous, still queued, sum has yet to read.
fn uploads_do_not_overtake_queued_work(device: &Device) -> Result<()> {
    let mut sum = Tensor::from_vec(vec![0f32; 8], &[8], device)?;
    for term in 1..=50 {
        sum = (sum + Tensor::from_vec(vec![term as f32; 8], &[8], device)?).eval()?;
    }
    assert_eq!(sum.to_vec::<f32>()?, [1275.0; 8]);
    Ok(())
}

fn many_threads(device: &Device) -> Result<()> {
    let shared = Tensor::from_vec(vec![1f32; 3], &[3], device)? * 2.0;
    let selector: anygpu::Selector = device.info().api.to_string().parse()?;
    let work = |thread: i32| {
        (0..100).try_for_each(|turn| {
            let (opened, own) = (Device::require(selector.clone())?, (1000 * thread + turn) as f32);
            assert_eq!(
                (Tensor::from_vec(vec![own; 3], &[3], &opened)? + shared.to(&opened)?)
                    .to_vec::<f32>()?,
                [own + 2.0; 3]
            );
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        (0..16)
            .map(|thread| scope.spawn(move || work(thread)))
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}

/// A worker that waits inside one evaluation may pick up a task that needs the same tensor.
fn inside_a_rayon_pool(device: &Device) -> Result<()> {
    let shared = Tensor::from_vec(vec![1f32; 1 << 20], &[1024, 1024], device)? + 1.0;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let sums = pool.install(|| {
        (0..24)
            .into_par_iter()
            .map(|_| shared.eval()?.sum_all()?.item::<f32>())
            .collect::<Result<Vec<_>>>()
    })?;
    assert_eq!(sums, [2_097_152.0; 24]);
    Ok(())
}
