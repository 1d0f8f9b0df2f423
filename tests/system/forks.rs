//! A forked child has its parent's memory, and none of its threads.

#![cfg(target_os = "linux")]

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anygpu::{DType, Device, Error, Tensor, internals};

use crate::process::in_child;

crate::tests! {
    Linux: a_parents_gpu_is_refused, the_cpu_works_whatever_the_parent_was_doing;
}

fn in_fork(body: impl FnOnce()) {
    // SAFETY: the child runs only the code under test, and ends without returning.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: this only ends a child that hangs.
        unsafe { libc::alarm(60) };
        let has_passed = catch_unwind(AssertUnwindSafe(body)).is_ok();
        // SAFETY: it only skips the exit handlers, of which Mesa's joins threads that a child lacks.
        unsafe { libc::_exit(i32::from(!has_passed)) };
    }
    let mut status = -1;
    // SAFETY: this only writes the status.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
}

fn a_parents_gpu_is_refused() {
    in_child(&[], 1, || {
        let devices =
            internals::routes().map(Result::unwrap).filter(|device| *device != Device::cpu());
        let square = |device| {
            Tensor::from_vec(vec![1f32; 256], &[16, 16], &device).unwrap().sin().eval().unwrap()
        };
        let tensors: Vec<_> = devices.map(square).collect();
        let inherited = tensors.clone();
        in_fork(|| {
            for x in inherited {
                let device = x.device();
                let calls = [
                    x.to_vec::<f32>().map(drop),
                    (&x + 1).eval().map(drop),
                    x.matmul(&x).and_then(|product| product.eval()).map(drop),
                    x.argsort(-1).map(drop),
                    x.to_vec_async::<f32>().map(drop),
                    device.sync(),
                    device.release_memory(),
                    device.with_limits(device.info().limits).map(drop),
                ];
                assert!(
                    calls.iter().all(|call| matches!(call, Err(Error::Forked { .. }))),
                    "{calls:?}"
                );
            }
            assert_eq!(Device::auto(), Device::cpu());
        });
        for x in tensors {
            assert!((x.max_all().unwrap().item::<f32>().unwrap() - 1f32.sin()).abs() < 1e-6);
        }
    });
}

fn the_cpu_works_whatever_the_parent_was_doing() {
    in_child(&[("RAYON_NUM_THREADS", "3")], 1, || {
        let x = Tensor::ones(&[256, 256], DType::F32, &Device::cpu()).unwrap().eval().unwrap();
        let work = || {
            let twos = Tensor::full(&[256, 256], 2f32, &Device::cpu()).unwrap();
            assert_eq!(x.matmul(&twos).unwrap().to_vec::<f32>().unwrap(), [512.0; 65_536]);
        };
        work();
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    work();
                }
            });
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                for _ in 0..20 {
                    in_fork(|| {
                        work();
                        assert!(
                            std::fs::read_dir("/proc/self/task").unwrap().count() > 1,
                            "no helpers"
                        );
                    });
                }
            }));
            is_over.store(true, Relaxed);
            outcome.unwrap();
        });
    });
}
