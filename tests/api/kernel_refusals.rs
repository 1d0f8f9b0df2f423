//! Kernels and launches that are refused before anything runs.

use anygpu::{DType, Device, Kernel, Result, Tensor};

use crate::assert_refused;

/// The declarations are on line 2, and the body starts on line 4.
fn kernel(declarations: &str, body: &str) -> Result<Kernel> {
    Kernel::new(&format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>; @group(0) @binding(1) var<uniform> count: u32;\n{declarations}\n\
         @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32, @builtin(workgroup_id) group: vec3<u32>) {{\n{body} }}"
    ))
}

fn zeros(shape: &[usize], dtype: DType) -> Tensor {
    Tensor::zeros(shape, dtype, &Device::cpu()).unwrap()
}

#[test]
fn errors_in_the_source_have_their_position() {
    assert_refused(kernel("", "data[0] = ;"), &["kernel:4:11"]);
    assert_refused(kernel("", "data[0] = 1.5f;"), &["kernel:4:"]);
    assert_refused(
        kernel(
            "@group(1) @binding(0) var picture: texture_2d<f32>;",
            "data[0] = textureDimensions(picture).x;",
        ),
        &["kernel:2:", "textures"],
    );
    assert_refused(
        Kernel::new("enable wgpu_f64;\nfn grow(x: f64) -> f64 { return exp(x); }"),
        &["kernel:2:", "exp", "f64"],
    );
    assert_refused(Kernel::new("fn helper() {}"), &["@compute"]);
}

#[test]
fn a_continue_that_skips_what_continuing_reads() {
    let skip = "if data[i] == 0u { continue; }";
    for (value, continuing) in [
        ("let x = data[i] + 1u;", "data[x] = 1u; break if true;"),
        ("let x = &data[data[i]];", "*x = 1u; break if true;"),
        ("let x = data[i] > 1u;", "break if x;"),
    ] {
        let with =
            |body: &str| kernel("", &format!("loop {{ {body} continuing {{ {continuing} }} }}"));
        assert_refused(with(&format!("{skip} {value}")), &["kernel:4:1", "skips a `let`"]);
        with(&format!("{value} {skip}")).unwrap();
        with(&format!("for (var k = 0; k < 2; k++) {{ {skip} }} {value}")).unwrap();
    }
}

#[test]
fn an_excerpt_has_no_control_characters() {
    let refused = kernel("", "if i == 0u { workgroupBarrier(); } // \x1b[2J");
    let message = refused.unwrap_err().to_string();
    assert!(message.contains("[2J") && !message.contains('\x1b'), "{message:?}");
}

#[test]
fn barriers_that_part_of_a_workgroup_reaches() {
    let helpers = "var<workgroup> flag: u32; fn wait() { workgroupBarrier(); } fn wait_if(go: bool) { if go { wait(); } } \
                   fn put(to: ptr<function, u32>, x: u32) { *to = x; } fn pick(x: u32) -> u32 { if x > 1u { return 1u; } return 2u; }";
    for body in [
        "if i == 0u { workgroupBarrier(); }",
        "if i > 2u { return; } storageBarrier();",
        "for (var k = 0u; k < i; k++) { wait(); }",
        "for (var k = 0u; k < 4u; k++) { wait(); if k == i { break; } }",
        "for (var k = 0u; k < 4u; k++) { if k == i { continue; } wait(); }",
        "var n = 1u; for (var k = 0u; k < n; k++) { wait(); n = i; }",
        "loop { wait(); continuing { break if i == 0u; } }",
        "var n = 0u; if i == 0u { n = 1u; } wait_if(n == 1u);",
        "var n = 0u; put(&n, i); wait_if(n == 1u);",
        "var n = array(0u, 0u); n[i % 2u] = 1u; wait_if(n[0] == 1u);",
        "switch i { case 0u: { wait(); } default: {} }",
        "wait_if(pick(i) == 1u);",
        "wait_if(data[0] == 1u);",
        "wait_if(flag == 1u);",
        "if i == 0u { data[0] = workgroupUniformLoad(&flag); }",
    ] {
        assert!(kernel(helpers, body).is_err(), "accepted: {body}");
        assert_refused(kernel(helpers, body), &["kernel:", "only part of a workgroup"]);
    }
    for body in [
        "if i == 0u { data[0] = 1u; } wait();",
        "if group.x > count { return; } wait();",
        "for (var k = 0u; k < count + arrayLength(&data); k++) { if k == i { data[k] = 1u; } wait(); }",
        "for (var k = i; k < 9u; k++) { if data[k] == 0u { break; } } wait();",
        "var n = i; data[n] = 1u; n = count; wait_if(n == 1u);",
        "switch i { case 0u: { break; } default: {} } wait();",
        "data[0] = pick(i); wait_if(pick(count) == 1u);",
        "wait_if(workgroupUniformLoad(&flag) == 1u);",
    ] {
        kernel(helpers, body).unwrap_or_else(|error| panic!("{body}: {error}"));
    }
}

#[test]
fn wrong_bindings() {
    let kernel = kernel(
        "@group(1) @binding(0) var<storage> weights: array<vec3<f32>>; override scale: u32;",
        "data[i] = count * scale + u32(weights[0].x);",
    )
    .unwrap();
    let (mut data, weights) = (zeros(&[4], DType::U32), zeros(&[4], DType::F32));
    let launch = || kernel.launch().set("scale", 2).uniform("count", &1u32);
    assert_refused(
        launch().write("data", &mut data).elements(4),
        &["kernel:2:", "`weights` is not bound"],
    );
    assert_refused(
        launch().write("data", &mut data).read("wieghts", &weights).elements(4),
        &["did you mean `weights`"],
    );
    assert_refused(
        launch().read("data", &data).read("weights", &weights).elements(4),
        &["kernel:1:", "`write`"],
    );
    assert_refused(
        launch().read("weights", &weights).read("weights", &weights).elements(4),
        &["twice"],
    );
    for (wrong, parts) in [
        (zeros(&[4], DType::F64), &["f64", "astype(np.float32)"][..]),
        (zeros(&[2], DType::F32), &["too short", "16", "8"]),
        (zeros(&[0], DType::F32), &["too short"]),
        (zeros(&[4, 3], DType::F32), &["vec3", "pad"]),
        (zeros(&[6], DType::F32), &["16 bytes", "24"]),
    ] {
        assert_refused(
            launch().write("data", &mut data).read("weights", &wrong).elements(4),
            parts,
        );
    }
    let bound = |launch: anygpu::Launch<'_>| {
        launch.write("data", &mut data.clone()).read("weights", &weights).elements(4)
    };
    assert_refused(
        bound(kernel.launch().set("scale", 1).uniform("count", &1u16)),
        &["`count` has 4 bytes", "has 2"],
    );
    assert_refused(bound(kernel.launch().uniform("count", &1u32)), &["`scale`", "give it a value"]);
    assert_refused(bound(launch().set("scale", -1)), &["u32", "-1"]);
    assert_refused(bound(launch().set("scael", 1)), &["did you mean `scale`"]);
    assert_refused(bound(launch().entry("mian")), &["did you mean `main`"]);
}

/// On a small stack, so that recursion on the caller's would show.
#[test]
fn huge_and_deep_sources() {
    let doubling: String =
        (1..40).map(|n| format!("fn f{n}() {{ f{0}(); f{0}(); }}", n - 1)).collect();
    let chain: String = (1..20_000).map(|n| format!("fn f{n}() {{ f{}(); }}", n - 1)).collect();
    let check = || {
        assert_refused(kernel(&" ".repeat(2 << 20), ""), &["1048576"]);
        assert_refused(
            kernel("", &format!("data[0] = {}i{};", "(".repeat(100_000), ")".repeat(100_000))),
            &["nesting", "200"],
        );
        assert_refused(kernel("", &"{".repeat(100_000)), &["nesting"]);
        assert_refused(
            kernel("", &format!("data[0] = i{};", "+i".repeat(300_000))),
            &["operators"],
        );
        assert_refused(
            kernel("", &format!("if i == 0u {{}}{}", " else if i == 1u {}".repeat(30_000))),
            &["nest"],
        );
        assert_refused(
            kernel(
                "",
                &format!("if i == 0u {{}}{}", " else if i == 1u { data[0] = 1u; }".repeat(3000)),
            ),
            &["nest"],
        );
        assert_refused(kernel(&format!("fn f0() {{}} {doubling}"), "f39();"), &["inlined"]);
        assert_refused(kernel(&format!("fn f0() {{}} {chain}"), "f19999();"), &["nest"]);
        assert_refused(
            kernel("", "var all: array<u32, 100000000>; data[0] = all[i];"),
            &["400000000", "65536"],
        );

        let variables: String = (0..16_000).map(|n| format!("var a{n}: u32;")).collect();
        assert_refused(
            kernel(
                "",
                &format!("{variables} workgroupBarrier(); {}", "loop { break; }".repeat(30_000)),
            ),
            &["variables times"],
        );
        let entries: String =
            (0..999).map(|n| format!("@compute @workgroup_size(1) fn e{n}() {{}}")).collect();
        assert_refused(kernel(&entries, ""), &["1000 entry points", "256"]);

        let mut data = zeros(&[4], DType::U32);
        let deep = format!(
            "/* {} */ {} data[i] = i{}; {}",
            "(".repeat(999),
            "if i < 9u {".repeat(50),
            "+i".repeat(3000),
            "}".repeat(50)
        );
        kernel("", &deep).unwrap().launch().write("data", &mut data).elements(4).unwrap();
        assert_eq!(data.to_vec::<u32>().unwrap(), [0, 3001, 6002, 9003]);
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(256 << 10)
            .spawn_scoped(scope, check)
            .unwrap()
            .join()
            .unwrap()
    });
}
