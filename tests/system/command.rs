//! The `anygpu` command, as a user runs it.

use std::fs;

use anygpu::{DType, Device, Selector, Tensor, bf16, internals::Configuration};

use crate::process::{Finished, Folder, NO_DRIVERS, in_child};

crate::tests! {
    Nothing: misuse, bad_files, saves_to_standard_output, errors_say_error_once, other_dtypes, runs_a_kernel, checks_a_kernel, variable_replaces_auto, profiles_at_exit, a_profile_at_exit_keeps_only_totals, bench, full_bench, a_result_past_the_limit;
    Linux: no_drivers_at_all, doctor, a_full_disk_leaves_the_old_file;
    Wgpu: placement_log_and_dump, tuning_is_kept_and_may_be_damaged, later_processes_use_the_winner, tables_list_every_route, files_cross_devices;
    MatrixUnits: tuning_tries_matrix_units;
}

fn misuse() {
    let folder = Folder::with_matrices();
    folder
        .anygpu("matmul a.npy b.npy -o c.npy --adapter nvidia", &[])
        .expect(2, &["`nvidia`", "discrete", "name:TEXT"]);
    folder.anygpu("run k.wgsl --workgroups 1,2,3,4", &[]).expect(2, &["one to three"]);
    folder.anygpu("run k.wgsl --workgroups 1 --bind data", &[]).expect(2, &["NAME=VALUE"]);
}

fn saves_to_standard_output() {
    let folder = Folder::with_matrices();
    let mut command = folder.command(env!("CARGO_BIN_EXE_anygpu"), &[]);
    let output = command.args("matmul a.npy b.npy -o - --adapter cpu".split(' ')).output().unwrap();
    fs::write(folder.path("piped.npy"), output.stdout).unwrap();
    assert_eq!(folder.load("piped.npy").to_vec::<f32>().unwrap(), [10.0; 144]);
    assert!(!folder.path("-").exists());
}

fn errors_say_error_once() {
    let folder = Folder::new();
    for source in ["fn {", "@compute @workgroup_size(0) fn main() {}", "fn f() -> u32 {}"] {
        fs::write(folder.path("k.wgsl"), source).unwrap();
        let stderr =
            folder.anygpu("run k.wgsl --workgroups 1 --adapter cpu", &[]).expect(1, &[]).stderr;
        assert!(stderr.starts_with("error: ") && !stderr.starts_with("error: error"), "{stderr}");
    }
}

fn bad_files() {
    let folder = Folder::with_matrices();
    folder.save("d.npy", vec![1f64; 60], &[5, 12]);
    for (files, parts) in [
        ("a.npy a.npy", ["[12, 5] and [12, 5]", "transpose"]),
        ("a.npy none.npy", ["none.npy", "os error"]),
        ("a.npy d.npy", ["d.npy is f64", "astype"]),
    ] {
        folder.anygpu(&format!("matmul {files} -o c.npy --adapter cpu"), &[]).expect(1, &parts);
    }
    assert!(!folder.path("c.npy").exists());
}

fn a_result_past_the_limit() {
    let folder = Folder::new();
    folder.save("column.npy", vec![1f32; 1 << 20], &[1 << 20, 1]);
    folder.save("row.npy", vec![1f32; 1 << 20], &[1, 1 << 20]);
    folder
        .anygpu("matmul column.npy row.npy -o c.npy --adapter cpu", &[])
        .expect(1, &["out of memory", "4398046511104 bytes"]);
}

fn other_dtypes() {
    let folder = Folder::new();
    folder.save("long.npy", vec![1i64 << 30, 3], &[2]);
    folder.anygpu("matmul long.npy long.npy -o c.npy", &[]).expect(0, &[]);
    assert_eq!(folder.load("c.npy").item::<i64>().unwrap(), (1 << 60) + 9);
    anygpu::save(
        folder.path("half.safetensors"),
        [("x", Tensor::ones(&[3], DType::BF16, &Device::cpu()).unwrap())],
    )
    .unwrap();
    folder.anygpu("matmul half.safetensors half.safetensors -o c.safetensors", &[]).expect(0, &[]);
    assert_eq!(folder.load("c.safetensors").item::<bf16>().unwrap(), bf16::from_f32(3.0));
}

fn runs_a_kernel() {
    let folder = Folder::new();
    fs::write(
        folder.path("k.wgsl"),
        include_str!("../kernels/saxpy.wgsl").replace("y[id.x];", "y[id.x] * keep;")
            + "override keep = 1.0;",
    )
    .unwrap();
    folder.save("x.npy", vec![1f32, 2., 3., 4.], &[2, 2]);
    folder.save("a.npy", vec![10f32], &[]);
    folder.save("wide.npy", vec![1f64], &[]);
    let run = |rest: &str| {
        folder
            .anygpu(&format!("run k.wgsl --workgroups 1 --bind x=x.npy --bind y=x.npy {rest}"), &[])
    };
    run("--bind a=a.npy --save y=y.npy --set keep=2 --entry main").expect(0, &["device: "]);
    assert_eq!(
        (folder.load("y.npy").shape(), folder.load("y.npy").to_vec::<f32>().unwrap()),
        (&[2, 2][..], vec![12., 24., 36., 48.])
    );
    run("--field a=0.5 --save y=y.npy").expect(0, &[]);
    assert_eq!(folder.load("y.npy").to_vec::<f32>().unwrap(), [1.5, 3., 4.5, 6.]);
    run("--field a=1,2").expect(1, &["`a` holds 1"]);
    run("--bind a=wide.npy").expect(1, &["astype(np.float32)"]);
    run("--save y=y.npy").expect(1, &["k.wgsl:3:", "`a` is not bound"]);
    run("--save z=z.npy").expect(1, &["--bind z=FILE"]);
}

fn checks_a_kernel() {
    let folder = Folder::new();
    let library = r#"enable wgpu_debug_printf;
        fn show(i: u32, x: f32) { debugPrintf("x[%u] = %5.2f, %d%%", i, x, -1); }"#;
    let main = "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
        @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
            for (var turn = 0; turn < 501; turn++) { show(id.x, x[id.x]); }
            x[id.x] = sqrt(x[id.x]);
        }";
    fs::write(folder.path("library.wgsl"), library).unwrap();
    fs::write(folder.path("main.wgsl"), main).unwrap();
    folder.save("x.npy", vec![4f32, -1.], &[2]);
    let run = |rest: &str, check: &str| {
        let line = format!("run library.wgsl main.wgsl --bind x=x.npy --save x=y.npy {rest}");
        folder.anygpu(&line, &[("ANYGPU_CHECK", check)])
    };
    let printed = ["x[0] =  4.00, -1%\nx[1] = -1.00, -1%\n", "2 more lines"];
    run("--workgroups 1 --check", "").expect(0, &printed);
    assert_eq!(folder.load("y.npy").to_vec::<f32>().unwrap()[0], 2.0);
    let unbound = r#"enable wgpu_debug_printf;
        @compute @workgroup_size(1) fn main() { debugPrintf("no bindings"); }"#;
    fs::write(folder.path("unbound.wgsl"), unbound).unwrap();
    folder.anygpu("run unbound.wgsl --workgroups 1 --check", &[]).expect(0, &["no bindings\n"]);
    run("--workgroups 1", "1").expect(0, &printed);
    run("--workgroups 2", "0").expect(0, &[]);
    run("--workgroups 2 --check", "").expect(1, &["main.wgsl:3:", "the index is 2"]);
    run("--workgroups 1 --check --nan", "").expect(1, &["main.wgsl:4:23", "NaN"]);
    run("--workgroups 1", "nan").expect(1, &["NaN"]);
    run("--workgroups 1 --check --max-steps 5", "").expect(1, &["more than 5 steps"]);
    run("--workgroups 1", "1,steps=6").expect(1, &["more than 6 steps"]);
    run("--workgroups 1", "yes").expect(1, &["ANYGPU_CHECK", "`yes`"]);
}

fn profiles_at_exit() {
    let folder = Folder::with_matrices();
    let table = ["launches", "bytes", "\nmatmul"];
    folder.multiply(
        "",
        &[("ANYGPU_PROFILE", "1"), ("ANYGPU_TRACE", "trace.json"), ("ANYGPU_CUBLAS", "off")],
        &table,
    );
    let trace: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path("trace.json")).unwrap()).unwrap();
    let slice = trace["traceEvents"].as_array().unwrap().last().unwrap();
    assert!(slice["ph"] == "X" && slice["name"].as_str().unwrap().starts_with("matmul"), "{slice}");
    assert!(!folder.multiply("", &[], &[]).stderr.contains("launches"));
}

fn a_profile_at_exit_keeps_only_totals() {
    crate::process::in_child(&[("ANYGPU_PROFILE", "1")], 1, || {
        let x = anygpu::Tensor::from_slice(&[1f32], &[1], &anygpu::Device::cpu()).unwrap();
        let before = crate::heap::bytes();
        (0..50_000).for_each(|_| drop((&x + 1).eval().unwrap()));
        assert!(crate::heap::bytes() - before < 100_000, "{}", crate::heap::bytes() - before);
    });
}

fn variable_replaces_auto() {
    let folder = Folder::with_matrices();
    folder.multiply("", &[("ANYGPU_DEVICE", "CPU")], &["[native CPU]", "ANYGPU_DEVICE"]);
    folder.multiply("", &[("ANYGPU_DEVICE", "fastest")], &["ignoring ANYGPU_DEVICE", "`fastest`"]);
    folder.multiply(
        "--adapter cpu --strict",
        &[("ANYGPU_DEVICE", "name:nothing")],
        &["asked for `cpu`"],
    );
    folder
        .anygpu("matmul a.npy b.npy -o c.npy --strict", &[("ANYGPU_DEVICE", "name:nothing")])
        .expect(1, &["name:nothing"]);
}

fn bench() {
    let rows =
        Folder::new().anygpu("bench --json --adapter cpu --size 64", &[]).expect(0, &[]).json();
    assert_eq!((&rows[0]["api"], &rows[0]["matmul_size"]), (&"cpu".into(), &64.into()));
    assert!(
        ["matmul_f32_gflops", "bandwidth_gb_per_s", "launch_microseconds"]
            .iter()
            .all(|key| rows[0][key].is_f64()),
        "{rows}"
    );
}

fn full_bench() {
    let (folder, program) = (Folder::new(), env!("CARGO_BIN_EXE_anygpu"));
    let run = |job: &str| {
        let arguments = ["bench", "--full", "--json", "--adapter", "cpu", "--job", job];
        Finished::of(folder.command(program, &[]).args(arguments))
    };
    let routes = run("softmax f32 16x100").expect(0, &[]).json();
    let row = &routes[0]["jobs"][0];
    assert_eq!(
        (&row["job"], &row["launches"], &row["bytes_moved"]),
        (&"softmax f32 16x100".into(), &1.into(), &12_800.into())
    );
    assert!(row["fraction_of_copy"].is_f64() && row["fraction_of_cublas"].is_null(), "{row}");
    run("sofmax f32 16").expect(2, &["`sofmax`", "softmax"]);
    run("matmul f32 16x16").expect(2, &["`16x16`"]);
}

fn no_drivers_at_all() {
    let folder = Folder::with_matrices();
    let devices = folder.anygpu("devices --json", NO_DRIVERS).expect(0, &[]).json();
    assert_eq!((devices.as_array().unwrap().len(), &devices[0]["kind"]), (1, &"cpu".into()));
    folder.multiply(
        "--adapter discrete",
        NO_DRIVERS,
        &["WARN", "asked for `discrete`", "Found: CPU", "Using CPU"],
    );
    folder
        .anygpu("matmul a.npy b.npy -o c.npy --adapter discrete --strict", NO_DRIVERS)
        .expect(1, &["no device matches `discrete`", "anygpu doctor"]);
}

fn doctor() {
    let folder = Folder::new();
    let text = folder.anygpu("doctor", NO_DRIVERS).expect(0, &[]).stdout;
    assert!(
        text.contains("self-test passed")
            && !text.contains('\x1b')
            && text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    let report = folder.anygpu("doctor --json", NO_DRIVERS).expect(0, &[]).json();
    let keys = |value: &serde_json::Value| {
        value.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(keys(&report), "auto cards cuda_libraries devices findings unavailable");
    assert_eq!(keys(&report["devices"][0]), "free_bytes kind memory_bytes name pci_address routes");
    assert_eq!(keys(&report["devices"][0]["routes"][0]), "api caveat driver limits self_test");
    assert_eq!(
        (&report["auto"]["api"], &report["devices"][0]["routes"][0]["self_test"]["passed"]),
        (&"cpu".into(), &true.into())
    );
}

/// A limit on file sizes stands for the disk: first as an error, then as a kill in mid-write.
fn a_full_disk_leaves_the_old_file() {
    let folder = Folder::new();
    folder.save("a.npy", vec![1f32; 10_000], &[100, 100]);
    for (name, trap, code) in [
        ("c.npy", "trap '' XFSZ;", Some(1)),
        ("c.npz", "trap '' XFSZ;", Some(1)),
        ("c.safetensors", "", None),
    ] {
        fs::write(folder.path(name), "old").unwrap();
        let script =
            format!("{trap} ulimit -f 8; exec \"$0\" matmul a.npy a.npy -o {name} --adapter cpu");
        let finished = Finished::of(folder.command("sh", &[]).args([
            "-c",
            &script,
            env!("CARGO_BIN_EXE_anygpu"),
        ]));
        assert_eq!(
            (finished.code, fs::read(folder.path(name)).unwrap()),
            (code, b"old".to_vec()),
            "{}",
            finished.stderr
        );
    }
}

fn placement_log_and_dump() {
    let folder = Folder::with_matrices();
    let log = folder.multiply("--adapter wgpu --strict", &[("ANYGPU_DUMP", "dump")], &[]).stderr;
    let lines: Vec<_> = log.lines().filter(|line| line.contains(", kernel ")).collect();
    let name = Device::require(Selector::Wgpu).unwrap().info().name.clone();
    assert!(
        lines.len() == 1
            && lines[0].contains(&format!("matmul [12, 5] x [5, 12] f32 on {name}"))
            && lines[0].contains("kernel matmul_"),
        "{log}"
    );
    assert!(
        fs::read_dir(folder.path("dump")).unwrap().any(|entry| entry
            .unwrap()
            .path()
            .extension()
            .unwrap()
            == "wgsl")
    );
}

fn tuning_is_kept_and_may_be_damaged() {
    let folder = Folder::with_matrices();
    let tuned =
        folder.anygpu("tune --adapter wgpu --strict --seconds 1", &[]).expect(0, &[]).stdout;
    assert!(tuned.lines().any(|line| line.starts_with('*') && line.contains("matmul_")), "{tuned}");
    let file = fs::read_dir(folder.path("cache/tuning")).unwrap().next().unwrap().unwrap().path();
    folder.multiply("--adapter wgpu", &[], &[]);
    fs::write(&file, &fs::read(&file).unwrap()[..30]).unwrap();
    folder.multiply("--adapter wgpu", &[], &[]);
    folder.multiply("--adapter wgpu", &[("ANYGPU_CACHE", "a.npy")], &[]);
    folder
        .anygpu("tune --adapter wgpu --seconds 0", &[("ANYGPU_CACHE", "a.npy")])
        .expect(1, &["could not be kept", "ANYGPU_CACHE"]);
}

fn later_processes_use_the_winner() {
    in_child(&[], 1, || {
        let device = Device::require(Selector::Wgpu).unwrap();
        let is_unusual = |tiles: &Configuration| tiles.to_string().ends_with("32x64 (4x16 each)");
        let winner = Configuration::all(&device).into_iter().rfind(is_unusual).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..20).filter(|_| winner.adopt(&device)).count());
            }
        });
        let (folder, cache) = (Folder::new(), std::env::var("ANYGPU_CACHE").unwrap());
        folder.save("a.npy", vec![1f32; 4 << 10], &[1 << 10, 4]);
        folder.save("b.npy", vec![1f32; 4 << 10], &[4, 1 << 10]);
        let variables = [("ANYGPU_CACHE", &cache[..]), ("RUST_LOG", "anygpu=debug")];
        let multiply = || folder.anygpu("matmul a.npy b.npy -o c.npy --adapter wgpu", &variables);
        multiply().expect(0, &[&winner.to_string()]);
        // A search with no time for others keeps it.
        folder.anygpu("tune --adapter wgpu --seconds 0", &variables).expect(0, &[]);
        multiply().expect(0, &[&winner.to_string()]);
    });
}

fn tables_list_every_route() {
    let (folder, wgpu) = (Folder::new(), Device::require(Selector::Wgpu).unwrap());
    let no_cuda = [("CUDA_VISIBLE_DEVICES", "")];
    for command in ["devices", "bench --size 32"] {
        let table = folder.anygpu(command, &no_cuda).expect(0, &[]).stdout;
        let parts = ["CPU (", &wgpu.info().api.to_string()];
        assert!(parts.iter().all(|part| table.contains(part)), "{table}");
    }
}

fn tuning_tries_matrix_units() {
    let tuned = Folder::new()
        .anygpu("tune --adapter wgpu --strict --seconds 30", &[])
        .expect(0, &[])
        .stdout;
    assert!(tuned.contains("matmul_cooperative") && !tuned.contains("rejected"), "{tuned}");
}

/// Saved from a GPU, and copied by a process with no drivers.
fn files_cross_devices() {
    let (folder, bits) = (Folder::new(), [1.5f32, -0.0, f32::NAN, f32::INFINITY].map(f32::to_bits));
    let x = Tensor::from_vec(
        bits.map(f32::from_bits).to_vec(),
        &[4],
        &Device::require(Selector::Wgpu).unwrap(),
    )
    .unwrap();
    anygpu::save(folder.path("x.safetensors"), [("x", x)]).unwrap();
    fs::write(folder.path("k.wgsl"), "@group(0) @binding(0) var<storage, read_write> x: array<f32>; @compute @workgroup_size(1) fn main() { x[0] = x[0]; }").unwrap();
    folder
        .anygpu(
            "run k.wgsl --workgroups 1 --bind x=x.safetensors --save x=y.npy --adapter cpu",
            NO_DRIVERS,
        )
        .expect(0, &[]);
    assert_eq!(
        folder
            .load("y.npy")
            .to_vec::<f32>()
            .unwrap()
            .into_iter()
            .map(f32::to_bits)
            .collect::<Vec<_>>(),
        bits
    );
}
