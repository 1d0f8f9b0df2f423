//! When the host waits for CUDA. The stand-in holds all work back, and counts the calls that would block.

#![cfg(target_os = "linux")]

use anygpu::{DType, Device, Kernel, Selector, Tensor, nn::Linear, optim::Adam, value_and_grad};

use crate::{process::in_child, stand_in};

crate::tests! {
    StandIn: uploads_and_releases, uploads_wait_only_for_room, a_training_step, large_reads_that_do_not_block,
        dropped_reads, kernels_that_leave_the_cache, checks_at_first_use_are_counted, an_interrupted_wait_loses_nothing;
}

fn on_a_busy_device(work: fn(&Device)) {
    in_child(&[("STAND_IN_BUSY", "1"), ("ANYGPU_CUBLAS", "")], 1, || work(&cuda()));
}

fn cuda() -> Device {
    Device::require(Selector::Cuda).unwrap()
}

/// The device's own count must agree with the driver's.
#[track_caller]
fn assert_waits<T>(expected: u64, device: &Device, work: impl FnOnce() -> T) -> T {
    let totals = || [stand_in::counts().blocked as u64, device.stats().waits];
    let before = totals();
    let value = work();
    assert_eq!(totals(), before.map(|count| count + expected), "blocking calls, and waits");
    value
}

fn uploads_and_releases() {
    // The stand-in also refuses a copy from memory that is not pinned, or that changes too soon.
    on_a_busy_device(|device| {
        assert_waits(0, device, || {
            for len in [1, 1000, 12_000_000, 5] {
                (Tensor::from_vec(vec![1f32; len], &[len], device).unwrap() + 1.0).eval().unwrap();
            }
        });
        assert_waits(1, device, || device.sync().unwrap());
    });
}

fn uploads_wait_only_for_room() {
    on_a_busy_device(|device| {
        // 100 MiB is past the 64 that may be staged.
        let values: Vec<u32> = (0..25 << 20).collect();
        let x = assert_waits(1, device, || {
            Tensor::from_slice(&values, &[values.len()], device).unwrap()
        });
        assert!(x.to_vec::<u32>().unwrap() == values);
    });
}

fn a_training_step() {
    on_a_busy_device(|device| {
        let (mut model, mut adam) = (Linear::new(16, 16, 0, device).unwrap(), Adam::new(0.1));
        let mut step = || {
            let x = Tensor::from_vec(vec![1f32; 256], &[16, 16], device).unwrap();
            let labels = Tensor::arange(0..16, DType::I64, device).unwrap();
            let (loss, gradients) =
                value_and_grad(&model, |model| model.forward(&x)?.cross_entropy(&labels)).unwrap();
            adam.step(&mut model, &gradients).unwrap();
            loss
        };
        step();
        let loss = assert_waits(0, device, || (0..20).map(|_| step()).last().unwrap());
        assert_waits(1, device, || loss.item::<f32>().unwrap());
    });
}

fn large_reads_that_do_not_block() {
    on_a_busy_device(|device| {
        let values: Vec<u32> = (0..10 << 20).collect();
        let x = Tensor::from_slice(&values, &[values.len()], device).unwrap();
        let taken = assert_waits(0, device, || {
            let mut reading = x.to_vec_async::<u32>().unwrap();
            assert!(reading.try_take().unwrap().is_none());
            stand_in::finish();
            // The next frame's work is under way when the values are taken.
            (x.slice(0, ..4).unwrap() + 1).eval().unwrap();
            reading.try_take().unwrap()
        });
        assert!(taken == Some(values));
    });
}

fn dropped_reads() {
    on_a_busy_device(|device| {
        let [first, second] = [1u32, 2]
            .map(|value| Tensor::from_vec(vec![value; 7 << 20], &[7 << 20], device).unwrap());
        let mut reading = assert_waits(0, device, || {
            drop(first.to_vec_async::<u32>().unwrap());
            second.to_vec_async::<u32>().unwrap()
        });
        stand_in::finish();
        assert!(reading.try_take().unwrap() == Some(vec![2; 7 << 20]));
    });
}

fn kernels_that_leave_the_cache() {
    in_child(&[("STAND_IN_BUSY", "1"), ("STAND_IN_DRY", "1")], 1, || {
        let device = &cuda();
        let kernel =
            Kernel::new("override size = 1u; @compute @workgroup_size(size) fn idle() {}").unwrap();
        assert_waits(0, device, || {
            for size in 1..600 {
                kernel.launch().on(device).set("size", size).workgroups([1; 3]).unwrap();
            }
        });
    });
}

fn checks_at_first_use_are_counted() {
    on_a_busy_device(|device| {
        let x = Tensor::from_vec(vec![anygpu::f16::ONE; 256], &[16, 16], device).unwrap();
        for expected in [1, 0] {
            assert_waits(expected, device, || (&x + 1).eval().unwrap());
            assert_waits(expected, device, || x.matmul(&x).unwrap().eval().unwrap());
        }
    });
}

fn an_interrupted_wait_loses_nothing() {
    on_a_busy_device(|device| {
        let x = Tensor::from_vec(vec![1f32, 2.], &[2], device).unwrap() + 1.0;
        x.eval().unwrap();
        let is_interrupted = |error| matches!(error, Some(anygpu::Error::Interrupted));
        assert!(is_interrupted(anygpu::interruptible(|| true, || x.to_vec::<f32>().err())));
        assert!(is_interrupted(anygpu::interruptible(|| true, || device.sync().err())));
        assert_eq!(x.to_vec::<f32>().unwrap(), [2., 3.]);
    });
}
