//! What other OpenCL drivers do, shown by `opencl_disguise.cpp` over the one that is here.

use std::{process::Command, sync::LazyLock};

use anygpu::{DType, Device, Kernel, Selector, Tensor};

use crate::process::{CHILD, Finished, Folder, NO_DRIVERS, in_child};

crate::tests! {
    Pocl: kernels_step_down_to_their_own_limit, a_hidden_card_is_passed_over;
}

/// The variable that loads it. A child has it already.
fn disguise() -> (&'static str, &'static str) {
    const LIBRARY: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/opencl_disguise.so");
    static BUILT: LazyLock<()> = LazyLock::new(|| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/opencl_disguise.cpp");
        let flags = [
            "-shared",
            "-fPIC",
            "-Wall",
            "-Werror",
            "-Wl,--no-as-needed",
            "-l:libOpenCL.so.1",
            "-ldl",
        ];
        Finished::of(Command::new("g++").args([source, "-o", LIBRARY]).args(flags)).expect(0, &[]);
    });
    if std::env::var_os(CHILD).is_none() {
        LazyLock::force(&BUILT);
    }
    ("OPENCL_DYLIB_PATH", LIBRARY)
}

fn kernels_step_down_to_their_own_limit() {
    in_child(&[disguise(), ("DISGUISE_WORKGROUP", "40"), ("DISGUISE_NAME", "Radeon")], 1, || {
        let shared = Device::require(Selector::OpenCl).unwrap();
        type Job = fn(&Tensor) -> anygpu::Result<Tensor>;
        let jobs: [(Job, f32); 5] = [
            (|x| Ok(x + 1.0), 3.0),
            (|x| x.t().contiguous(), 2.0),
            (|x| x.sum(&[1]), 256.0),
            (|x| x.softmax(1), 1.0 / 128.0),
            (|x| x.matmul(x), 512.0),
        ];
        for (job, expected) in jobs {
            let fresh = shared.with_limits(shared.info().limits).unwrap();
            let x = Tensor::from_vec(vec![2f32; 128 * 128], &[128, 128], &fresh).unwrap();
            assert!(
                job(&x).unwrap().to_vec::<f32>().unwrap().iter().all(|&found| found == expected)
            );
        }
        let source = "@group(0) @binding(0) var<storage, read_write> data: u32; @compute @workgroup_size(8, 8) fn wide() { data = 1u; }";
        let mut data = Tensor::zeros(&[1], DType::U32, &shared).unwrap();
        let message = Kernel::new(source)
            .unwrap()
            .launch()
            .write("data", &mut data)
            .elements(1)
            .unwrap_err()
            .to_string();
        assert!(
            ["`wide`", "64 invocations", "room for 40"].iter().all(|part| message.contains(part)),
            "{message}"
        );
    });
}

fn a_hidden_card_is_passed_over() {
    let (folder, card) = (Folder::with_matrices(), [disguise(), ("DISGUISE_NAME", "NVIDIA H100")]);
    let only_opencl = NO_DRIVERS.iter().copied().filter(|(name, _)| *name != "OCL_ICD_VENDORS");
    let hidden: Vec<_> = only_opencl.chain(card).collect();
    let setting = r#"CUDA_VISIBLE_DEVICES="""#;
    let cause = format!("{setting} hides NVIDIA H100");
    folder.multiply("", &hidden, &["native CPU", &cause]);
    folder
        .anygpu("matmul a.npy b.npy -o c.npy --adapter gpu --strict", &hidden)
        .expect(1, &[&cause]);
    folder.multiply("--adapter opencl --strict", &hidden, &["on NVIDIA H100"]);
    folder.multiply(
        "",
        &[&hidden[..], &[("CUDA_VISIBLE_DEVICES", "0")]].concat(),
        &["on NVIDIA H100"],
    );
    assert!(folder.anygpu("devices", &hidden).stdout.contains(&format!("hidden by {setting}")));
    let card = folder.anygpu("doctor --json", &hidden).json()["devices"][1].take();
    assert!(card["hidden"] == setting && card["routes"][0]["self_test"].is_null(), "{card}");
}
