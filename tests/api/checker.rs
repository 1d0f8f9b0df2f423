//! What the checker finds, and what it leaves alone.

use anygpu::{CheckOptions, DType, Device, Kernel, Result, Tensor};

use crate::assert_refused;

/// Runs two workgroups of four. The declarations are on line 2, and the body starts on line 4.
fn check_with(options: CheckOptions, declarations: &str, body: &str) -> Result<Vec<f32>> {
    let kernel = Kernel::new(&format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<f32>; var<workgroup> tile: array<f32, 4>;\n{declarations}\n\
         @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) own: u32, @builtin(global_invocation_id) id: vec3u) {{ let i = id.x;\n{body} }}"
    ))?;
    let mut data = Tensor::arange(0..8, DType::F32, &Device::cpu())?;
    kernel.launch().write("data", &mut data).check_with(options).workgroups([2, 1, 1])?;
    data.to_vec()
}

fn check(body: &str) -> Result<Vec<f32>> {
    check_with(CheckOptions::default(), "", body)
}

#[test]
fn indices_out_of_range() {
    let last = "invocation [7, 0, 0] (local [3, 0, 0] of workgroup [1, 0, 0])";
    let parts = ["kernel:4:1:", last, "`data`", "the index is 8, and the length is 8"];
    assert_refused(check("data[i + 1u] = 0.0;"), &parts);
    assert_refused(check("data[i] = tile[i32(own) - 1];"), &["kernel:4:11", "`tile`", "is -1,"]);
    assert_refused(check("var few = vec3f(); few[own] = 1.0;"), &["`few`", "the length is 3"]);
    assert_refused(check("let few = array(1.0, 2.0); data[i] = few[own];"), &["`few`", "is 2,"]);
    let table = "const TABLE = array(1.0, 2.0); fn at(x: u32) -> f32 { return TABLE[x]; }";
    let in_function = check_with(CheckOptions::default(), table, "data[i] = at(i);");
    assert_refused(in_function, &["kernel:2:62", "`TABLE`"]);
    check("if i > 0u && i < 8u && tile[min(i, 3u)] == 0.0 { data[i - 1u] = 1.0; }").unwrap();
    assert_refused(check("data[u64(i) + 5000000000lu] = 0.0;"), &["is 5000000000,"]);
    assert_refused(check("data[i64(i) - 1li] = 0.0;"), &["is -1,"]);
}

#[test]
fn a_pointer_is_out_of_range_once_it_is_followed() {
    check("let next = &data[i + 1u]; if i < 7u { *next = 1.0; }").unwrap();
    assert_refused(check("let next = &data[i + 1u];\n*next = 1.0;"), &["kernel:4:13", "is 8,"]);
    let counts = "var<workgroup> counts: array<atomic<u32>, 3>;";
    let body = "data[i] = 0.0; atomicAdd(&counts[own], 1u);";
    assert_refused(check_with(CheckOptions::default(), counts, body), &["`counts`", "is 3,"]);
}

#[test]
fn a_subgroup_barrier_orders_only_its_subgroup() {
    let run = |readers: [u32; 3]| {
        let reads =
            readers.map(|reader| format!("if own == {reader}u {{ seen = cell; }}")).concat();
        let kernel = Kernel::new(&format!(
            "enable subgroups; var<workgroup> cell: u32;
             @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) own: u32) {{
                 var seen = 0u; {reads} subgroupBarrier(); if own == 0u {{ cell = seen; }}
             }}"
        ))?;
        kernel.launch().on(&Device::cpu()).check().workgroups([1, 1, 1])
    };
    run([0, 20, 1]).unwrap();
    for readers in [[40, 0, 1], [0, 40, 1], [0, 1, 40]] {
        assert_refused(run(readers), &["race on `cell`", "invocation [40, 0, 0]"]);
    }
}

#[test]
fn races_on_workgroup_memory() {
    let swap = |barrier: &str| {
        check(&format!("tile[own] = data[i];\n{barrier}\ndata[i] = tile[3u - own];"))
    };
    let parts = [
        "kernel:6:11: invocation [0, 0, 0]",
        "race on `tile`: it reads what invocation [3, 0, 0]",
        "writes at kernel:4:1",
        "workgroupBarrier()",
    ];
    assert_refused(swap(""), &parts);
    assert_refused(swap("storageBarrier();"), &parts);
    assert_eq!(swap("workgroupBarrier();").unwrap(), [3., 2., 1., 0., 7., 6., 5., 4.]);

    // The second barrier of a loop is the one that people forget.
    let turns = |second: &str| {
        check(&format!(
            "for (var turn = 0; turn < 2; turn++) {{ tile[own] = 1.0; workgroupBarrier();\ndata[i] = tile[0];\n{second} }}"
        ))
    };
    assert_refused(turns(""), &["kernel:4:", "it writes what", "reads at kernel:5:11"]);
    turns("workgroupBarrier();").unwrap();
    assert_refused(check("tile[own / 2u] = 1.0; data[i] = 0.0;"), &["it writes what", "writes at"]);
    check("if own == 2u { tile[0] = 1.0; } data[i] = workgroupUniformLoad(&tile[0]); tile[own] = 2.0;").unwrap();
}

#[test]
fn races_on_storage() {
    let within = |barrier: &str| check(&format!("let x = data[i ^ 1u]; {barrier} data[i] = x;"));
    assert_refused(within(""), &["race on `data`", "storageBarrier()"]);
    assert_refused(within("workgroupBarrier();"), &["storageBarrier()"]);
    assert_eq!(within("storageBarrier();").unwrap(), [1., 0., 3., 2., 5., 4., 7., 6.]);

    let between = ["of workgroup [1, 0, 0]", "of workgroup [0, 0, 0]", "two workgroups"];
    assert_refused(check("let x = data[7u - i]; storageBarrier(); data[i] = x;"), &between);
    assert_refused(
        check("let x = data[0]; storageBarrier(); if i == 4u { data[0] = x; }"),
        &between,
    );
    assert_refused(check("if own == 0u { data[0] += 1.0; }"), &between);
    check("if i > 0u { data[i] += data[0]; data[i] *= 2.0; }").unwrap();
}

#[test]
fn atomics_do_not_race() {
    let body = "atomicAdd(&count, 1u); atomicStore(&count, atomicLoad(&count)); data[i] = 0.0;";
    check_with(CheckOptions::default(), "var<workgroup> count: atomic<u32>;", body).unwrap();
}

#[test]
fn the_first_nan_on_request() {
    let find = |body: &str| check_with(CheckOptions::default().nans(), "", body);
    let body = "let root = 1.0 + sqrt(2.0 - data[i]);\ndata[i] = root / root;";
    assert!(check(body).unwrap()[3].is_nan());
    assert_refused(find(body), &["kernel:4:18: invocation [3, 0, 0]", "NaN for `root`"]);
    assert_refused(find("data[i] = normalize(vec2(data[i])).x;"), &["[0, 0, 0]", "`data`"]);
    find("if data[i] > 0.0 { data[i] = data[i] / data[i]; }").unwrap();
    find("data[i] = 1.0 + bitcast<f32>(0x7fc00000u + i);").unwrap();
}

#[test]
fn loops_past_a_limit() {
    let with_limit =
        |steps, body| check_with(CheckOptions::default().max_loop_steps(steps), "", body);
    let nested =
        "for (var a = 0; a < 10; a++) {\nfor (var b = 0u; b < 3u + i; b++) { data[i] += 1.0; } }";
    with_limit(10, nested).unwrap();
    assert_refused(with_limit(9, nested), &["kernel:4:1", "more than 9 steps"]);
    let endless = "\nwhile data[i] != 4.0 || own == 0u { if i != 4u { break; } continue; }";
    assert_refused(with_limit(1000, endless), &["kernel:5:1: invocation [4, 0, 0]"]);
}

#[test]
fn workgroup_memory_has_no_float_atomics() {
    let refused = check_with(
        CheckOptions::default(),
        "var<workgroup> sum: atomic<f32>;",
        "data[i] = atomicLoad(&sum);",
    );
    assert_refused(refused, &["kernel:2:", "`atomic<f32>` works only in `var<storage"]);
}
