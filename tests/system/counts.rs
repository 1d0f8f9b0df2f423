//! What full-size work costs a GPU in launches, bytes, waits and allocations. These are exact, so
//! they can be counted on the CUDA stand-in, which then runs no kernel, and on a software driver.

#[path = "../../src/bin/anygpu/bench/gpt2.rs"]
mod gpt2;
#[path = "../../src/bin/anygpu/bench/jobs.rs"]
mod jobs;
#[path = "../../src/bin/anygpu/bench/models.rs"]
mod models;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anygpu::{DType, Device, Selector, Tensor, nn::Linear, optim::Adam, value_and_grad};

use self::jobs::Job;
use crate::{
    heap,
    process::{Variables, in_child},
};

crate::tests! {
    StandIn: as_on_an_h100, with_cublas, a_watchdog_splits_long_work, a_small_operation_allocates_little, each_new_token_costs_the_same;
    Wgpu: a_steady_loop_makes_no_bind_groups, through_wgpu;
}

const H100: Variables<'static> =
    &[("STAND_IN_DRY", "1"), ("STAND_IN_CARD", "90"), ("STAND_IN_MEMORY", "85899345920")];

/// The most that a job may cost.
struct Bound {
    job: &'static str,
    /// With fewer rows, for a driver that really runs it, and has small bindings.
    smaller: &'static str,
    launches: u64,
    /// Against the least possible.
    bytes: f64,
}

const fn bound(job: &'static str, smaller: &'static str, launches: u64, bytes: f64) -> Bound {
    Bound { job, smaller, launches, bytes }
}

const ANY: f64 = f64::INFINITY;

const BOUNDS: &[Bound] = &[
    bound("softmax f32 8192x8192", "softmax f32 512x8192", 1, 1.0),
    bound("softmax f16 262144x128", "softmax f16 16384x128", 1, 1.0),
    bound("softmax f32 128x1000", "softmax f32 128x1000", 1, 1.0),
    bound("layer_norm f32 65536x768", "layer_norm f32 4096x768", 1, 1.0),
    bound("layer_norm f32 1x768", "layer_norm f32 1x768", 1, 1.0),
    bound("sum_rows f32 8192x8192", "sum_rows f32 1024x8192", 1, 1.05),
    bound("sum_columns f32 8192x8192", "sum_columns f32 1024x8192", 2, 1.05),
    bound("sum_all f32 8192x8192", "sum_all f32 1024x8192", 2, 1.05),
    bound("argmax f32 1024x50257", "argmax f32 128x50257", 1, 1.05),
    bound("matmul f16 1x4096x16384", "matmul f16 1x4096x2048", 2, 1.05),
    bound("matmul f16 8x4096x16384", "matmul f16 8x4096x2048", 2, 1.05),
    bound("matmul_nt f16 1x4096x16384", "matmul_nt f16 1x4096x2048", 1, 1.05),
    bound("matmul_nt bf16 8x4096x16384", "matmul_nt bf16 8x4096x2048", 1, 1.05),
    bound("matmul f16 4096x4096x4096", "matmul f16 64x4096x512", 1, ANY),
    bound("matmul f32 8192x8192x8192", "matmul f32 64x8192x512", 1, ANY),
    bound("transpose f32 8192x8192", "transpose f32 512x8192", 1, 1.0),
    bound("gpt2 f32 1x256", "gpt2 f32 1x256", 280, ANY),
];

/// Returns the launches of one run, having seen that repeats neither wait nor allocate.
fn check(job: &str, device: &Device, most_launches: u64, most_bytes: f64) -> u64 {
    const REPEATS: u64 = 2;
    let job: Job = job.parse().unwrap();
    let work = job.prepare(device).unwrap();
    work().unwrap().eval().unwrap();
    let before = device.stats();
    (0..REPEATS).for_each(|_| drop(work().unwrap().eval().unwrap()));
    device.sync().unwrap();
    let after = device.stats();
    let launches = (after.launches - before.launches) / REPEATS;
    let bytes = (after.bytes_moved - before.bytes_moved) / REPEATS;
    let ratio = job.least_bytes().map_or(1.0, |least| bytes as f64 / least as f64);
    println!("{job}: {launches} launches, {bytes} bytes, {ratio:.4} of the least");
    assert!((1..=most_launches).contains(&launches), "{job}: {launches} launches");
    assert!((1.0..=most_bytes).contains(&ratio), "{job}: {ratio} times the least bytes");
    // Each token is read.
    let reads = if job.kind == jobs::Kind::Gpt2 { REPEATS } else { 0 };
    assert_eq!(after.waits - before.waits, reads + 1, "{job}");
    assert_eq!((after.allocations, after.compiles), (before.allocations, before.compiles), "{job}");
    launches
}

fn cuda() -> Device {
    Device::require(Selector::Cuda).unwrap()
}

fn as_on_an_h100() {
    in_child(&[H100, &[("ANYGPU_CUBLAS", "off")]].concat(), 1, || {
        BOUNDS.iter().for_each(|bound| _ = check(bound.job, &cuda(), bound.launches, bound.bytes));
    });
}

fn with_cublas() {
    in_child(&[H100, &[("ANYGPU_CUBLAS", "")]].concat(), 1, || {
        for job in
            ["matmul f16 4096x4096x4096", "matmul f32 8192x8192x8192", "matmul f64 4096x4096x4096"]
        {
            check(job, &cuda(), 1, ANY);
        }
        check("gpt2 f32 1x256", &cuda(), 280, ANY);
    });
}

fn a_watchdog_splits_long_work() {
    in_child(&[H100, &[("STAND_IN_WATCHDOG", "1")]].concat(), 1, || {
        assert_eq!(check("matmul f32 8192x8192x8192", &cuda(), 8, ANY), 8);
        // Matrix units get through that much in a few milliseconds.
        check("matmul bf16 8192x8192x8192", &cuda(), 1, ANY);
    });
}

fn each_new_token_costs_the_same() {
    in_child(&[H100, &[("ANYGPU_CUBLAS", "off")]].concat(), 1, || {
        const LAYERS: u64 = 30;
        let device = cuda();
        check("resnet18 f16 64x224", &device, 30, ANY);
        let model =
            models::small_llama(&|shape, _| Tensor::zeros(shape, DType::BF16, &device)).unwrap();
        let mut cache = model.cache(4096).unwrap();
        let mut read = |tokens: &[u32]| {
            model.forward(tokens, &mut cache).unwrap().argmax_all().unwrap().item::<i64>().unwrap();
            device.stats()
        };
        read(&[1; 7]);
        read(&[1]);
        let mut before = read(&[1]);
        for position in 9..600 {
            let after = read(&[1]);
            let launches = after.launches - before.launches;
            // The embedding, the last norm, the head and the argmax are outside the layers.
            assert!(launches <= 11 * LAYERS + 5, "{launches} launches at {position}");
            let costs = [
                after.waits - before.waits,
                after.compiles - before.compiles,
                after.allocations - before.allocations,
            ];
            assert_eq!(costs, [1, 0, 0], "waits, compiles and allocations at {position}");
            before = after;
        }
    });
}

fn a_steady_loop_makes_no_bind_groups() {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    struct Counting;
    impl log::Log for Counting {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            if record.args().as_str() == Some("new bind group") {
                MADE.fetch_add(1, Relaxed);
            }
        }

        fn flush(&self) {}
    }

    in_child(&[], 1, || {
        log::set_logger(&Counting).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        let device = &Device::require(Selector::Wgpu).unwrap();
        let mut model = [0, 1, 2].map(|seed| Linear::new(32, 32, seed, device).unwrap());
        let mut adam = Adam::new(0.01);
        let history = Tensor::uniform(&[2000, 32], 0, device).unwrap().eval().unwrap();
        let mut train = |steps: std::ops::Range<usize>| {
            for step in steps {
                let x = history.slice(0, 16 * step..16 * (step + 1)).unwrap();
                let (loss, gradients) = value_and_grad(&model, |layers| {
                    let y = layers
                        .iter()
                        .try_fold(x.clone(), |x, layer| layer.forward(&x).map(|y| y.tanh()))?;
                    (&y * &y).mean_all()
                })
                .unwrap();
                adam.step(&mut model, &gradients).unwrap();
                loss.item::<f32>().unwrap();
            }
            MADE.load(Relaxed)
        };
        let settled = train(0..20);
        assert!(settled > 0);
        assert_eq!(train(20..80), settled);
    });
}

fn through_wgpu() {
    let shared = Device::require(Selector::Wgpu).unwrap();
    let device = shared.with_limits(shared.info().limits).unwrap();
    BOUNDS.iter().for_each(|bound| _ = check(bound.smaller, &device, bound.launches, bound.bytes));
}

fn a_small_operation_allocates_little() {
    in_child(H100, 1, || {
        let x = Tensor::zeros(&[16], DType::F32, &cuda()).unwrap();
        let steps = |x: Tensor| (0..100).fold(x, |x, _| (x + 1.0).eval().unwrap());
        let (x, before) = (steps(x), heap::allocations());
        steps(x);
        assert!(heap::allocations() - before <= 500, "{}", heap::allocations() - before);
    });
}
