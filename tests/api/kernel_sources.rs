//! Kernels from several sources, and their names.

use anygpu::{DType, Device, Kernel, Result};

use crate::assert_refused;

const MAIN: &str = "// The entry point.
enable f16; @group(0) @binding(0) var<storage, read_write> data: array<f32, 2>;
@compute @workgroup_size(1) fn main() { data[0] = third(u32(data[1])); }";

fn with_library(library: &str) -> Result<Kernel> {
    Kernel::from_sources([("library.wgsl", library), ("simulation.wgsl", MAIN)])
}

fn run(kernel: &Kernel, device: &Device) -> Result<Vec<f32>> {
    kernel.launch().on(device).output("data", &[2], DType::F32).check().elements(1)?.to_vec()
}

#[test]
fn each_source_may_have_directives_and_end_in_a_comment() {
    let library =
        "\u{feff}enable f16;\r\nfn third(x: u32) -> f32 { return f32(0.25h); } // no newline";
    assert_eq!(run(&with_library(library).unwrap(), &Device::cpu()).unwrap(), [0.25, 0.0]);
}

#[test]
fn errors_name_their_own_file_and_line() {
    assert_refused(
        with_library("\n\nfn third(x: u32) -> f32 { return ; ]"),
        &["library.wgsl:3:36"],
    );
    assert_refused(with_library("\nenable nothing;"), &["library.wgsl:2:8"]);
    assert_refused(with_library("fn other() {}"), &["simulation.wgsl:3:51", "third"]);
    assert_refused(with_library("\nfn third(x: u32) -> f32 { return x; }"), &["library.wgsl:2:"]);
    assert_refused(with_library("\nconst data = 1;"), &["library.wgsl:2:7", "simulation.wgsl:2:"]);
    let kernel = with_library("enable f16;\n\nfn third(x: u32) -> f32 { return data[x + 2]; }");
    assert_refused(run(&kernel.unwrap(), &Device::cpu()), &["library.wgsl:3:34", "return data"]);
    assert_refused(Kernel::from_files([""; 0]), &["no source"]);
}

#[test]
fn profiles_tell_kernels_apart() {
    let device = &Device::cpu().with_limits(Device::cpu().info().limits).unwrap();
    let library = |value: u32| format!("fn third(x: u32) -> f32 {{ return {value}; }}");
    let [first, second] =
        [1, 2].map(|value| Kernel::new(&format!("{MAIN}{}", library(value))).unwrap());
    let from_files = with_library(&library(3)).unwrap();
    let kernels = [first.clone(), first, second, from_files.clone(), from_files.named("step\n\\")];
    let all = || kernels.iter().try_for_each(|kernel| run(kernel, device).map(drop));
    let ((), profile) = device.profile(all).unwrap();
    let launches = |start: &str| {
        let named = profile.kernels.iter().filter(|(name, _)| name.starts_with(start));
        let mut counts: Vec<_> = named.map(|(_, totals)| totals.launches).collect();
        counts.sort();
        counts
    };
    assert_eq!(["main-", "simulation.main", "step"].map(launches), [&[1, 2][..], &[1], &[1]]);
}
