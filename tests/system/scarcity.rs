//! Software drivers that run short of memory, or of time.

#![cfg(target_os = "linux")]

use anygpu::{DType, Device, Error, Selector, Tensor};

use crate::process::{Folder, NO_DRIVERS, in_child};

crate::tests! {
    Pocl: opencl_outlives_its_memory;
    Llvmpipe: vulkan_outlives_its_memory, gl_outlives_its_memory, threads_wait_their_turn_on_gl, softpipe_is_no_gpu;
}

fn limit_address_space(more_bytes: u64) {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm")
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let limit = libc::rlimit {
        rlim_cur: (4096 * pages).saturating_add(more_bytes),
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: this only reads the limit.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

fn outlives_its_memory(selector: Selector) {
    // One arena, so that no thread sits on address space that it could still use.
    in_child(&[("MALLOC_ARENA_MAX", "1")], 1, || {
        const LEN: usize = 16 << 20;
        let device = Device::require(selector).unwrap();
        let last = |x: &Tensor| x.slice(0, LEN - 1..).unwrap().item::<f32>().unwrap();
        let filled = || Tensor::full(&[LEN], 7f32, &device).and_then(|x| x.eval());
        let (mut kept, values) = (vec![filled().unwrap()], vec![3f32; LEN]);
        assert_eq!(last(&kept[0]), 7.0);
        drop(filled());
        device.sync().unwrap();

        // There is room for the next buffer in the pool, and not for staging all that goes into it.
        limit_address_space(6 << 20);
        match Tensor::from_vec(values, &[LEN], &device) {
            Ok(uploaded) => assert_eq!(last(&uploaded), 3.0),
            Err(error) => assert!(matches!(error, Error::OutOfMemory { .. }), "{error}"),
        }
        limit_address_space(100 << 20);
        let error = (0..100).find_map(|_| filled().map(|x| kept.push(x)).err());
        assert!(matches!(error, Some(Error::OutOfMemory { .. })), "{error:?}");
        assert!(kept.iter().all(|x| last(x) == 7.0));
        kept.clear();
        assert_eq!(last(&filled().unwrap()), 7.0);
    });
}

fn opencl_outlives_its_memory() {
    outlives_its_memory(Selector::OpenCl);
}

fn vulkan_outlives_its_memory() {
    outlives_its_memory(Selector::Vulkan);
}

fn gl_outlives_its_memory() {
    outlives_its_memory(Selector::Gl);
}

/// wgpu gives up on the context after six seconds. Here its holder is the test's own logger, which
/// wgpu calls as it compiles.
fn threads_wait_their_turn_on_gl() {
    struct Slow(std::sync::mpsc::SyncSender<()>);
    impl log::Log for Slow {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            if record.args().to_string().starts_with("Naga generated shader")
                && self.0.send(()).is_ok()
            {
                std::thread::sleep(std::time::Duration::from_secs(7));
            }
        }
        fn flush(&self) {}
    }
    in_child(&[], 1, || {
        let device = Device::require(Selector::Gl).unwrap();
        let other = device.with_limits(device.info().limits).unwrap();
        let x = Tensor::ones(&[2], DType::F32, &other).unwrap().eval().unwrap();
        let (sender, compiling) = std::sync::mpsc::sync_channel(0);
        log::set_boxed_logger(Box::new(Slow(sender))).unwrap();
        log::set_max_level(log::LevelFilter::Debug);
        std::thread::scope(|scope| {
            scope.spawn(|| Tensor::zeros(&[2], DType::I32, &device).unwrap().eval().unwrap());
            compiling.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
            drop(compiling);
            assert_eq!(x.to_vec::<f32>().unwrap(), [1.0; 2]);
        });
    });
}

fn softpipe_is_no_gpu() {
    let only_gl = NO_DRIVERS.iter().copied().filter(|(name, _)| !name.contains("EGL"));
    let variables: Vec<_> = only_gl.chain([("GALLIUM_DRIVER", "softpipe")]).collect();
    let folder = Folder::with_matrices();
    let devices = folder.anygpu("devices --json", &variables).expect(0, &[]).json();
    assert!(devices[1]["name"] == "softpipe" && devices[1]["kind"] == "software", "{devices}");
    folder.multiply("", &variables, &["native CPU"]);
}
