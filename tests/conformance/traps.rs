//! Users' kernels that compilers and drivers have got wrong, or died on.

use anygpu::{Device, Kernel, Result, Tensor};

use crate::{launches::over_data, reference::assert_refused};

crate::cases! {
    Driver: unsigned_abs, a_member_named_as_its_type, pointers_to_parts, a_return_before_barriers,
        indices_far_outside_variables, large_workgroup_memory_starts_at_zero,
        a_loop_with_every_binding, aliases, zero_vectors, a_short_loop, computed_components,
        exchanges_in_an_array;
    Driver, Large: many_branches, large_private_arrays;
}

fn run(
    kernel: Result<Kernel>,
    data: Vec<u32>,
    workgroups: u32,
    device: &Device,
) -> Result<Vec<u32>> {
    let mut data = Tensor::from_vec(data.clone(), &[data.len()], device)?;
    kernel?.launch().write("data", &mut data).workgroups([workgroups, 1, 1])?;
    data.to_vec()
}

fn aliases(device: &Device) -> Result<()> {
    let source = include_str!("../kernels/aliases.wgsl");
    assert_eq!(run(Kernel::new(source), vec![3, 5], 1, device)?, [13, 8]);
    // naga's parser refuses to mix these.
    let of_aliases = source
        .replace("alias Pair = array<f32, 2>;", "alias Real = f32; alias Pair = array<Real, 2>;");
    assert_eq!(run(Kernel::new(&of_aliases), vec![3, 5], 1, device)?, [13, 8]);
    Ok(())
}

fn zero_vectors(device: &Device) -> Result<()> {
    let kernel = Kernel::new(include_str!("../kernels/zero_vectors.wgsl"));
    assert_eq!(
        run(kernel, vec![3; 14], 1, device)?,
        [1, 0, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
    );
    Ok(())
}

fn a_short_loop(device: &Device) -> Result<()> {
    let kernel = Kernel::new(include_str!("../kernels/short_loop.wgsl"));
    assert_eq!(run(kernel, vec![1, 2], 2, device)?, [105, 126]);
    Ok(())
}

fn computed_components(device: &Device) -> Result<()> {
    let kernel = Kernel::new(include_str!("../kernels/computed_components.wgsl"));
    assert_eq!(run(kernel, vec![5, 6, 7, 8], 1, device)?, [10_402, 8802, 6474, 4803]);
    Ok(())
}

fn unsigned_abs(device: &Device) -> Result<()> {
    let kernel = over_data("", "2", "data[i] = abs(data[i]); data[i + 2u] = abs(vec3(data[i])).z;");
    assert_eq!(run(kernel, vec![0xf000_0001, 3, 0, 0], 1, device)?, [0xf000_0001, 3].repeat(2));
    Ok(())
}

fn a_member_named_as_its_type(device: &Device) -> Result<()> {
    let kernel = over_data(
        "struct Point { x: u32 } struct Line { Point: Point, end: Point }",
        "1",
        "var line = Line(Point(data[0]), Point(5u)); line.Point.x *= 2u; data[0] = line.Point.x + line.end.x;",
    );
    assert_eq!(run(kernel, vec![4], 1, device)?, [13]);
    Ok(())
}

fn pointers_to_parts(device: &Device) -> Result<()> {
    let kernel = over_data(
        "struct Pair { first: u32, rest: array<u32, 2> } var<private> kept: Pair;
        fn swap(a: ptr<function, u32>, b: ptr<function, u32>) -> u32 { let old = *a; *a = *b; *b = old; return old; }
        fn swap_last(all: ptr<function, array<u32, 2>>, b: ptr<function, u32>) { swap(&(*all)[1], b); }
        fn double(x: ptr<private, u32>) { *x = 2u * *x + 1u; }",
        "1",
        "var pair = Pair(10u, array(20u, 30u)); var list = array(1u, 2u, 3u); var at = data[0];
        let old = swap(&list[at], &pair.first);
        swap_last(&pair.rest, &list[0]);
        for (var k = 0; k < 3; k++) { double(&kept.rest[at - 1u]); }
        data[0] = old; data[1] = list[0]; data[2] = list[2]; data[3] = pair.first; data[4] = pair.rest[1]; data[5] = kept.rest[1];",
    );
    assert_eq!(run(kernel, vec![2; 6], 1, device)?, [3, 30, 10, 3, 1, 7]);
    Ok(())
}

fn a_return_before_barriers(device: &Device) -> Result<()> {
    let kernel = over_data(
        "var<workgroup> seen: array<u32, 4>;",
        "4",
        "if group.x > 0u { return; }
        for (var turn = 0u; turn < 2u; turn++) { workgroupBarrier(); seen[i] = 10u * data[i] + turn; workgroupBarrier(); }
        if i < 3u && data[i] > 1u { data[i] = seen[3u - i]; }",
    );
    assert_eq!(run(kernel, vec![1, 2, 3, 4], 2, device)?, [1, 31, 21, 4]);
    Ok(())
}

fn indices_far_outside_variables(device: &Device) -> Result<()> {
    let kernel = over_data(
        "struct Cell { total: atomic<u32>, rows: array<mat2x2<f32>, 2> } var<workgroup> cells: array<Cell, 2>;
        var<workgroup> words: array<u32, 3>; var<private> own: array<u32, 40>;",
        "4",
        "let far = data[0] + i; let back = -i32(far);
        words[far] = 1u; words[back] = 1u; own[far] = 1u; own[back] = 1u;
        atomicOr(&cells[far].total, 1u); cells[back].rows[far][back][far] = 1.0;
        workgroupBarrier();
        data[1u + i] = 8u + (words[far] | own[back] | atomicLoad(&cells[far].total) | u32(cells[far].rows[far][far][far]));",
    );
    assert_eq!(run(kernel, vec![0x3000_0000; 5], 1, device)?, [0x3000_0000, 8, 8, 8, 8]);
    Ok(())
}

fn large_workgroup_memory_starts_at_zero(device: &Device) -> Result<()> {
    let declarations = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        struct Tail { count: atomic<u32>, rows: array<array<vec2<f32>, 3>, 5>, flag: bool, turn: mat2x2<f32> }
        var<workgroup> words: array<u32, 3900>; var<workgroup> tail: Tail;
        struct Ids { @builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) own: u32 }";
    let body = "var sum = atomicLoad(&tail.count) + u32(tail.rows[4][2].y + tail.turn[1].y) + u32(tail.flag);
        for (var k = own; k < 3900u; k += 6u) { sum += words[k]; }
        workgroupBarrier();
        for (var k = own; k < 3900u; k += 6u) { words[k] = 1u; }
        if own == 0u { atomicStore(&tail.count, 1u); tail.rows[4][2].y = 1.0; tail.flag = true; tail.turn[1].y = 1.0; }
        workgroupBarrier();
        data[6u * group.x + own] = 10u * sum + words[3899u - own];";
    for (arguments, start) in [
        ("@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) own: u32", ""),
        (
            "@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) id: vec3<u32>",
            "let own = id.x + 2u * id.y;",
        ),
        ("ids: Ids", "let own = ids.own; let group = ids.group;"),
    ] {
        let kernel = Kernel::new(&format!(
            "{declarations} @compute @workgroup_size(2, 3) fn main({arguments}) {{ {start} {body} }}"
        ));
        assert_eq!(run(kernel, vec![0; 48], 8, device)?, [1; 48], "{arguments}");
    }
    Ok(())
}

fn a_loop_with_every_binding(device: &Device) -> Result<()> {
    let others = 1..device.info().limits.max_bindings.min(64);
    let names: Vec<_> = others.clone().map(|n| format!("x{n}")).collect();
    let declarations: String =
        others.map(|n| format!("@group(0) @binding({n}) var<storage> x{n}: array<u32>;")).collect();
    let body =
        format!("for (var k = 0u; k < 2u; k++) {{ data[0] += {}[k]; }}", names.join("[k] + "));
    let (kernel, x) =
        (over_data(&declarations, "1", &body)?, Tensor::from_vec(vec![1u32, 2], &[2], device)?);
    let mut data = Tensor::full(&[1], 0u32, device)?;
    names
        .iter()
        .fold(kernel.launch(), |launch, name| launch.read(name, &x))
        .write("data", &mut data)
        .elements(1)?;
    assert_eq!(data.item::<u32>()?, 3 * names.len() as u32);
    Ok(())
}

/// Only a software driver may refuse, and it must name the cause.
fn assert_right_or_refused(
    found: Result<Vec<u32>>,
    expected: &[u32],
    cause: Option<&str>,
    device: &Device,
) {
    match cause.filter(|_| found.is_err() && device.info().kind == anygpu::DeviceKind::Software) {
        Some(cause) => assert_refused(found, &[cause, "another device"]),
        None => assert_eq!(found.unwrap(), expected),
    }
}

fn many_branches(device: &Device) -> Result<()> {
    for (count, cause) in [(75u32, None), (100, Some("nested branches"))] {
        let each = |branch: &dyn Fn(u32) -> String| (0..count).map(branch).collect::<String>();
        let set = |n: u32| format!("data[i] = {}u;", n * n + 1);
        for body in [
            each(&|n| format!("if x == {n}u {{ {} }} else ", set(n))) + "{}",
            format!(
                "switch x {{ {} default: {{}} }}",
                each(&|n| format!("case {n}u: {{ {} }}", set(n)))
            ),
            each(&|n| format!("if x == {n}u {{ {} return; }}", set(n))) + "data[i] = 0u;",
            format!(
                "for (var k = 0u; k < x; k += 999u) {{ {} data[i] = 0u; }}",
                each(&|n| format!("if x == {n}u {{ {} continue; }}", set(n)))
            ),
        ] {
            let data = vec![1, count / 2, count - 10, count - 1];
            let found = run(
                over_data("", "4", &format!("let x = data[i]; {body}")),
                data.clone(),
                1,
                device,
            );
            assert_right_or_refused(
                found,
                &data.iter().map(|n| n * n + 1).collect::<Vec<_>>(),
                cause,
                device,
            );
        }
    }
    Ok(())
}

fn large_private_arrays(device: &Device) -> Result<()> {
    for (len, cause) in [(100, None), (12_000, Some("bytes"))] {
        let body = format!(
            "var squares: array<u32, {len}>; for (var k = 0u; k < {len}u; k++) {{ squares[k] = k * k + i; }} data[i] = squares[data[i]];"
        );
        let found = run(over_data("", "256", &body), vec![9; 256], 1, device);
        assert_right_or_refused(found, &(81..81 + 256).collect::<Vec<_>>(), cause, device);
    }
    Ok(())
}

fn exchanges_in_an_array(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        "@group(0) @binding(0) var<storage, read_write> data: array<atomic<u32>>;
        @compute @workgroup_size(1) fn main() {
            let index = atomicLoad(&data[0]);
            let outcome = atomicCompareExchangeWeak(&data[index], 0u, 9u);
            let both = array(outcome, outcome);
            atomicStore(&data[0], both[index].old_value);
        }",
    );
    assert_eq!(run(kernel, vec![1, 5], 1, device)?, [5, 5]);
    Ok(())
}
