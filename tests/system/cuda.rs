//! The CUDA module against the stand-in in `tests/cuda_stand_in`: versions, libraries and faults.

use anygpu::{DType, Device, Error, Kernel, Selector, Tensor, f16};

use crate::process::{Folder, in_child};

crate::tests! {
    StandIn: matmul_with_and_without_cublas, nvrtc_must_suit_the_driver_and_the_card, cubins_are_cached, identical_cards_stay_apart,
        naming_another_api_leaves_cuda_unloaded, every_failing_call_is_reported, a_route_that_does_not_open_gives_way,
        features_are_checked_before_use, attention_takes_sound_matrix_units, attention_avoids_broken_matrix_units, cublas_gives_way, large_variables_count_as_memory,
        out_of_memory_empties_the_pool, a_launch_is_retried_with_more_memory, cublas_may_start_late, a_lost_device_stays_lost, the_doctor_survives_its_drivers, a_wrong_mask_stops_the_stand_in;
}

const CUDA: &str = "--adapter cuda --strict";
const OWN_KERNEL: (&str, &str) = ("ANYGPU_CUBLAS", "off");

fn a_wrong_mask_stops_the_stand_in() {
    let folder = Folder::new();
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) i: u32) {
            if i < 3u { data[i] = subgroupAdd(i); }
        }";
    std::fs::write(folder.path("k.wgsl"), source).unwrap();
    folder.save("data.npy", vec![0u32; 3], &[3]);
    let command = format!("run k.wgsl --workgroups 1 --bind data=data.npy {CUDA}");
    folder.anygpu(&command, &[]).expect(0, &[]);
    let stopped = folder.anygpu(&command, &[("STAND_IN_BROKEN", "ballot")]);
    assert!(stopped.code != Some(0) && stopped.stderr.contains("a lane that never arrives"));
}

fn matmul_with_and_without_cublas() {
    let folder = Folder::with_matrices();
    folder.multiply(CUDA, &[("ANYGPU_CUBLAS", "")], &["kernel cublas"]);
    folder.multiply(CUDA, &[OWN_KERNEL, ("ANYGPU_DUMP", "dump")], &["kernel matmul_shared"]);
    assert!(
        std::fs::read_dir(folder.path("dump")).unwrap().any(|entry| entry
            .unwrap()
            .path()
            .extension()
            .unwrap()
            == "cu")
    );
    folder.multiply(
        CUDA,
        &[("ANYGPU_CUBLAS", "a.npy")],
        &["a.npy does not load", "kernel matmul_shared"],
    );
}

fn nvrtc_must_suit_the_driver_and_the_card() {
    let folder = Folder::with_matrices();
    // The stand-in's own defaults are NVRTC 12.8 and a 12.4 driver.
    folder.multiply(CUDA, &[OWN_KERNEL, ("STAND_IN_CARD", "87")], &[]);
    // The nearest that this NVRTC knows is sm_87, which only a Jetson runs.
    folder.multiply(CUDA, &[OWN_KERNEL, ("STAND_IN_NVRTC", "11070"), ("STAND_IN_CARD", "89")], &[]);
    // It has no machine code for this card, so the driver gets PTX.
    folder.multiply(
        CUDA,
        &[OWN_KERNEL, ("STAND_IN_CARD", "120"), ("STAND_IN_DRIVER", "13000")],
        &[],
    );
    for (variables, reason) in [
        (&[("STAND_IN_NVRTC", "13000")][..], "too new for a driver with CUDA 12.4"),
        (
            &[("STAND_IN_NVRTC", "13000"), ("STAND_IN_DRIVER", "13000"), ("STAND_IN_CARD", "61")],
            "too new for a card of compute capability 6.1",
        ),
        (&[("STAND_IN_CARD", "120")], "too new for a driver with CUDA 12.4"),
        (&[("ANYGPU_NVRTC", "/nonexistent")], "/nonexistent does not load"),
    ] {
        // Only the stand-in's NVRTC, whatever else is installed.
        let own = std::env::var("LD_LIBRARY_PATH").unwrap();
        let variables = [
            &[(
                "ANYGPU_NVRTC",
                own.split(':')
                    .find(|folder| std::path::Path::new(folder).join("libnvrtc.so.12").exists())
                    .unwrap(),
            )],
            variables,
        ]
        .concat();
        folder.multiply(
            "--adapter cuda",
            &variables,
            &[reason, "through wgpu or OpenCL", "asked for `cuda`"],
        );
    }
}

fn cubins_are_cached() {
    let (folder, broken_compiler) =
        (Folder::with_matrices(), [OWN_KERNEL, ("STAND_IN_NO_COMPILE", "1")]);
    folder.multiply(CUDA, &[OWN_KERNEL], &[]);
    folder.multiply(CUDA, &broken_compiler, &[]);
    for entry in std::fs::read_dir(folder.path("cache/cubin")).unwrap() {
        std::fs::write(entry.unwrap().path(), [7; 99]).unwrap();
    }
    folder
        .anygpu(&format!("matmul a.npy b.npy -o c.npy {CUDA}"), &broken_compiler)
        .expect(1, &["nvrtcCompileProgram"]);
    folder.multiply(CUDA, &[OWN_KERNEL], &[]);
}

fn identical_cards_stay_apart() {
    let devices =
        Folder::new().anygpu("devices --json", &[("STAND_IN_CARDS", "4")]).expect(0, &[]).json();
    let addresses: Vec<_> = devices
        .as_array()
        .unwrap()
        .iter()
        .filter(|device| device["api"] == "cuda")
        .map(|device| device["pci_address"].as_str().unwrap())
        .collect();
    assert_eq!(addresses, ["0000:a0:00.0", "0000:a1:00.0", "0000:a2:00.0", "0000:a3:00.0"]);
}

fn naming_another_api_leaves_cuda_unloaded() {
    in_child(&[], 1, || {
        let is_loaded =
            || std::fs::read_to_string("/proc/self/maps").unwrap().contains("libcuda.so");
        Device::cpu();
        let has_vulkan = Device::require(Selector::Vulkan).is_ok();
        assert_eq!(is_loaded(), !has_vulkan, "only a miss lists the other APIs");
        assert!(Device::require(Selector::Cuda).is_ok() && is_loaded());
    });
}

fn every_failing_call_is_reported() {
    let folder = Folder::with_matrices();
    for call in [
        "cuInit",
        "cuDeviceGetCount",
        "cuDeviceGet",
        "cuDeviceGetName",
        "cuDeviceGetAttribute",
        "cuDeviceTotalMem_v2",
        "cuCtxCreate_v2",
        "cuStreamCreate",
        "cuMemAlloc_v2",
        "cuMemHostAlloc",
        "cuEventCreate",
        "cuMemcpyHtoDAsync_v2",
        "cuEventSynchronize",
        "cuModuleLoadData",
        "cuModuleGetFunction",
        "cuLaunchKernel",
        "cuMemcpyDtoHAsync_v2",
    ] {
        folder
            .anygpu(
                &format!("matmul a.npy b.npy -o c.npy {CUDA}"),
                &[OWN_KERNEL, ("STAND_IN_FAULT", &format!("{call}:1:1"))],
            )
            .expect(1, &[&format!("{call} gave")]);
    }
    assert!(!folder.path("c.npy").exists());
}

fn a_route_that_does_not_open_gives_way() {
    Folder::with_matrices().multiply(
        "",
        &[("STAND_IN_FAULT", "cuCtxCreate_v2:1:46")],
        &["WARN", "skipping a route", "cuCtxCreate_v2"],
    );
}

fn features_are_checked_before_use() {
    let folder = Folder::new();
    // 3 + 2^-10 + 2^-10 + 2^-10 is a tie that has to round up.
    let row = [3.0, 0.0, 0.0, 1.0 / 1024.0].into_iter().chain([0.0; 10]).chain([1.0 / 1024.0; 2]);
    folder.save("a.npy", row.map(f16::from_f32).collect::<Vec<_>>().repeat(20), &[20, 16]);
    folder.save("b.npy", vec![f16::ONE; 320], &[16, 20]);
    let cooperative = "kernel matmul_cooperative";
    for (setting, parts) in [
        (("STAND_IN_BROKEN", ""), &[cooperative][..]),
        (("STAND_IN_BROKEN", "mma"), &["in place of its matrix units", "kernel matmul_shared"]),
        (("STAND_IN_BROKEN", "narrow"), &["anygpu rounds with integers", cooperative]),
        (("STAND_IN_BROKEN", "subnormal"), &["anygpu converts with integers", cooperative]),
        (("STAND_IN_BROKEN", "widen"), &["in place of its conversions", cooperative]),
        (("STAND_IN_CARD", "75"), &[cooperative]),
        (("STAND_IN_CARD", "70"), &["kernel matmul_shared"]),
    ] {
        let variables = [OWN_KERNEL, ("RUST_LOG", "anygpu=debug"), setting];
        let log = folder
            .anygpu(&format!("matmul a.npy b.npy -o c.npy {CUDA}"), &variables)
            .expect(0, parts)
            .stderr;
        // Only what WGSL does not allow is worth a warning.
        assert_eq!(log.contains("WARN"), parts[0].contains("in place of"), "{log}");
        assert_eq!(
            folder.load("c.npy").to_vec::<f16>().unwrap(),
            [f16::from_f32(3.0 + 4.0 / 1024.0); 400]
        );
    }
}

/// Either way its result and its gradient are right.
fn attention_is_on_matrix_units() -> bool {
    let device = Device::require(Selector::Cuda).unwrap();
    let x = Tensor::ones(&[1, 1, 40, 32], DType::BF16, &device).unwrap();
    let run = || {
        let options = anygpu::AttentionOptions::default();
        let (sum, gradient) =
            anygpu::value_and_grad(&x, |x| x.attention(x, x, &options)?.sum_all())?;
        assert_eq!(sum.cast(DType::F32).item::<f32>()?, 1280.0);
        gradient.cast(DType::F32).to_vec::<f32>()
    };
    run().unwrap();
    let (gradient, profile) = device.profile(run).unwrap();
    assert!(gradient.iter().all(|value| (value - 1.0).abs() < 8e-3), "{gradient:?}");
    profile.kernels.contains_key("attention_cooperative")
}

fn attention_takes_sound_matrix_units() {
    in_child(&[], 1, || assert!(attention_is_on_matrix_units()));
}

fn attention_avoids_broken_matrix_units() {
    in_child(&[("STAND_IN_BROKEN", "mma")], 1, || assert!(!attention_is_on_matrix_units()));
}

fn cublas_gives_way() {
    let (folder, on) = (Folder::with_matrices(), ("ANYGPU_CUBLAS", ""));
    for (fault, cause) in [
        (("STAND_IN_BROKEN", "cublas"), "a check gave wrong values"),
        (("STAND_IN_CUBLAS_CALLS", "0"), "status 15"),
        // It passes its check, and refuses the user's product.
        (("STAND_IN_CUBLAS_CALLS", "1"), "status 15"),
    ] {
        folder.multiply(CUDA, &[on, fault], &["WARN", "cublas", cause, "kernel matmul_shared"]);
    }
}

fn large_variables_count_as_memory() {
    let card =
        [("STAND_IN_MEMORY", "21474836480"), ("STAND_IN_LOCAL", "65536"), ("STAND_IN_DRY", "1")];
    in_child(&card, 1, || {
        // All but the first KiB, for each thread of 132 multiprocessors.
        const BYTES: u64 = (63 << 10) * 132 * 2048;
        let device = Device::require(Selector::Cuda).unwrap();
        let kernel = Kernel::new("@compute @workgroup_size(1) fn hungry() {}").unwrap();
        let launch = || kernel.launch().on(&device).workgroups([1; 3]);
        let refusal = || {
            let error = launch().unwrap_err();
            assert!(matches!(error, Error::OutOfMemory { requested: BYTES, .. }), "{error}");
            assert!(
                ["`hungry`", "in a buffer"].iter().all(|part| error.to_string().contains(part))
            );
        };
        device.set_memory_limit(Some(1 << 30)).unwrap();
        refusal();
        device.set_memory_limit(None).unwrap();
        launch().unwrap();
        assert_eq!(device.stats().reserved_bytes, BYTES);

        // The card has room for only one of the two.
        let tensor = Tensor::zeros(&[2 << 30], DType::F32, &device).unwrap().eval().unwrap();
        assert_eq!(device.stats().reserved_bytes, 8 << 30);
        refusal();
        drop(tensor);
        launch().unwrap();
        device.release_memory().unwrap();
        assert_eq!(device.stats().reserved_bytes, 0);
    });
}

fn out_of_memory_empties_the_pool() {
    in_child(&[("STAND_IN_MEMORY", "67108864")], 1, || {
        let device = Device::require(Selector::Cuda).unwrap();
        let megabytes = |count: usize| {
            Tensor::ones(&[count << 18], DType::F32, &device).and_then(|ones| ones.eval())
        };
        drop(megabytes(7).unwrap());
        let large = megabytes(60).unwrap();
        assert!(matches!(megabytes(8), Err(Error::OutOfMemory { requested: 8_388_608, .. })));
        assert_eq!(large.slice(0, ..2).unwrap().sum_all().unwrap().item::<f32>().unwrap(), 2.0);
    });
}

fn a_launch_is_retried_with_more_memory() {
    Folder::with_matrices().multiply(
        CUDA,
        &[OWN_KERNEL, ("STAND_IN_FAULT", "cuLaunchKernel:1:2")],
        &[],
    );
}

fn cublas_may_start_late() {
    in_child(&[("STAND_IN_CUBLAS_LATE", "2"), ("ANYGPU_CUBLAS", "")], 1, || {
        let device = Device::require(Selector::Cuda).unwrap();
        let asked = [0; 5].map(|_| anygpu::internals::has_vendor_library(&device));
        assert_eq!(asked, [false, false, false, true, true]);
    });
}

fn a_lost_device_stays_lost() {
    [700, 810, 911].into_iter().for_each(stays_lost_after);
}

fn stays_lost_after(status: u32) {
    if std::env::var("STAND_IN_FAULT").is_ok_and(|fault| !fault.ends_with(&status.to_string())) {
        return;
    }
    in_child(&[("STAND_IN_FAULT", &format!("cuLaunchKernel:2:{status}"))], 1, || {
        let device = Device::require(Selector::Cuda).unwrap();
        let x = Tensor::ones(&[4], DType::F32, &device).unwrap().eval().unwrap();
        let calls = [
            (&x + 1.0).eval().map(drop),
            x.to_vec::<f32>().map(drop),
            device.sync(),
            x.eval().map(drop),
        ];
        assert!(
            calls.iter().all(|call| matches!(call, Err(Error::DeviceLost { .. }))),
            "{calls:?}"
        );
        let fresh = Device::require(Selector::Cuda).unwrap();
        assert!(fresh != device);
        assert_eq!(
            Tensor::ones(&[2], DType::F32, &fresh).unwrap().to_vec::<f32>().unwrap(),
            [1.0; 2]
        );
    });
}

fn the_doctor_survives_its_drivers() {
    for (fault, kind, part) in [
        ("cuInit:1:-1", "driver_crashed", "hung"),
        ("cuMemAlloc_v2:1:-2", "driver_crashed", "crashed"),
        ("cuInit:1:802", "fabric_not_ready", "802"),
        ("cuInit:1:803", "driver_version_mismatch", "versions"),
    ] {
        let variables = [
            ("STAND_IN_FAULT", fault),
            ("VK_DRIVER_FILES", "/nonexistent"),
            ("OCL_ICD_VENDORS", "/nonexistent"),
        ];
        let report =
            Folder::new().anygpu("doctor --json --timeout 5", &variables).expect(0, &[]).json();
        let is_found = |finding: &serde_json::Value| {
            finding["kind"] == kind && finding["summary"].as_str().unwrap().contains(part)
        };
        assert!(report["findings"].as_array().unwrap().iter().any(is_found), "{report:#}");
    }
}
