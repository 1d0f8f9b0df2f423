//! Every subgroup function, against what WGSL says that it means for the lanes that called it.

use std::collections::BTreeMap;

use anygpu::{Api, DType, Device, Kernel, Result, Tensor};
use fastrand::Rng;

use crate::reference::{assert_refused, vector};

crate::cases! {
    Driver: every_function, partial_subgroups, within_branches, reduction_and_prefix_sum,
        after_exits;
}

/// Each active lane's value.
type Lanes = BTreeMap<u32, u32>;

/// WGSL over `x` and `lane`, and its value in one lane.
type Call = (&'static str, fn(&Lanes, u32) -> u32);

fn values(lanes: &Lanes, range: impl std::ops::RangeBounds<u32>) -> impl Iterator<Item = u32> {
    lanes.range(range).map(|(_, &x)| x)
}

fn odd_product(values: impl Iterator<Item = u32>) -> u32 {
    values.fold(1, |product, x| product.wrapping_mul(x | 1))
}

fn ballot(lanes: &Lanes, word: u32) -> u32 {
    let votes = lanes.iter().filter(|&(lane, x)| lane / 32 == word && x % 2 == 1);
    votes.map(|(lane, _)| 1 << (lane % 32)).sum()
}

/// These mean something whichever lanes are active.
const COLLECTIVES: &[Call] = &[
    ("subgroupAdd(x)", |all, _| values(all, ..).sum()),
    ("subgroupInclusiveAdd(x)", |all, lane| values(all, ..=lane).sum()),
    ("subgroupExclusiveAdd(x)", |all, lane| values(all, ..lane).sum()),
    ("subgroupMul(x | 1u)", |all, _| odd_product(values(all, ..))),
    ("subgroupInclusiveMul(x | 1u)", |all, lane| odd_product(values(all, ..=lane))),
    ("subgroupExclusiveMul(x | 1u)", |all, lane| odd_product(values(all, ..lane))),
    ("subgroupMax(x)", |all, _| values(all, ..).max().unwrap()),
    ("u32(subgroupMin(i32(x) - 500) + 500)", |all, _| values(all, ..).min().unwrap()),
    ("subgroupAnd(x | 1000u)", |all, _| values(all, ..).fold(!0, |bits, x| bits & (x | 1000))),
    ("subgroupOr(1u << (x % 31u))", |all, _| values(all, ..).fold(0, |or, x| or | 1 << (x % 31))),
    ("subgroupXor(x)", |all, _| values(all, ..).fold(0, |bits, x| bits ^ x)),
    ("u32(subgroupAll(x > 40u))", |all, _| values(all, ..).all(|x| x > 40).into()),
    ("u32(subgroupAny(x < 40u))", |all, _| values(all, ..).any(|x| x < 40).into()),
    ("u32(subgroupAdd(f32(x) * 0.5) * 2.0)", |all, _| values(all, ..).sum()),
    ("u32(-subgroupMax(-f32(x)))", |all, _| values(all, ..).min().unwrap()),
    ("subgroupAdd(vec3(1u, x, 2u * x)).z", |all, _| 2 * values(all, ..).sum::<u32>()),
    ("subgroupBallot(x % 2u == 1u).x", |all, _| ballot(all, 0)),
    ("subgroupBallot(x % 2u == 1u).y", |all, _| ballot(all, 1)),
    ("subgroupBroadcastFirst(x)", |all, _| values(all, ..).next().unwrap()),
    ("u32(subgroupElect())", |all, lane| (all.range(..lane).count() == 0).into()),
];

/// These read from one lane, which must be active.
const EXCHANGES: &[Call] = &[
    ("subgroupBroadcast(x, 3u)", |all, _| all[&3]),
    ("subgroupShuffle(x, x % 4u)", |all, lane| all[&(all[&lane] % 4)]),
    ("u32(subgroupShuffle(vec2(0.0, f32(x)), 2u).y)", |all, _| all[&2]),
    ("subgroupShuffleXor(x, 3u)", |all, lane| all[&(lane ^ 3)]),
    ("select(0u, subgroupShuffleUp(x, 2u), lane >= 2u)", |all, lane| {
        lane.checked_sub(2).map_or(0, |source| all[&source])
    }),
    ("select(0u, subgroupShuffleDown(x, 1u), lane % 4u < 3u)", |all, lane| {
        if lane % 4 < 3 { all[&(lane + 1)] } else { 0 }
    }),
    ("quadBroadcast(x, 1u)", |all, lane| all[&(lane / 4 * 4 + 1)]),
    ("quadSwapX(x)", |all, lane| all[&(lane ^ 1)]),
    ("quadSwapY(x)", |all, lane| all[&(lane ^ 2)]),
    ("quadSwapDiagonal(x)", |all, lane| all[&(lane ^ 3)]),
];

pub fn has_subgroups(device: &Device) -> bool {
    device.info().subgroup_sizes.is_some()
}

/// Runs the calls where `x % modulus != 0`, or everywhere, in two workgroups of some size.
fn check(calls: &[Call], size: usize, modulus: Option<u32>, device: &Device) -> Result<()> {
    const INPUTS: usize = 4;
    let columns = INPUTS + calls.len();
    let stores: String = (INPUTS..)
        .zip(calls)
        .map(|(column, (call, _))| format!("rows[id.x][{column}] = {call}; "))
        .collect();
    let guard = modulus.map_or(String::new(), |modulus| format!("if x % {modulus}u != 0u"));
    let kernel = Kernel::new(&format!(
        "enable subgroups;
        @group(0) @binding(0) var<storage, read> values: array<u32>;
        @group(0) @binding(1) var<storage, read_write> rows: array<array<u32, {columns}>>;
        @compute @workgroup_size({size})
        fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_size) size: u32, @builtin(num_subgroups) count: u32) {{
            let x = values[id.x];
            {guard} {{ {stores} }}
            rows[id.x][0] = subgroup; rows[id.x][1] = lane; rows[id.x][2] = size; rows[id.x][3] = count;
        }}"
    ))?;
    let mut rng = Rng::with_seed(size as u64);
    let values: Vec<_> = (0..2 * size).map(|_| rng.u32(..1000)).collect();
    let (inputs, shape) = (vector(&values, device), [2 * size, columns]);
    let launched = kernel
        .launch()
        .read("values", &inputs)
        .output("rows", &shape, DType::U32)
        .workgroups([2, 1, 1]);
    let Some(sizes) = device.info().subgroup_sizes else {
        assert_refused(launched, &["kernel:7:", "has no subgroups"]);
        return Ok(());
    };
    if modulus.is_some() && device.info().api == Api::OpenCl {
        assert_refused(launched, &["kernel:7:", "move it out of that branch"]);
        return Ok(());
    }

    let rows = launched?.to_vec::<u32>()?;
    let rows: Vec<_> = rows.chunks(columns).collect();
    let is_active = |index: &usize| modulus.is_none_or(|modulus| values[*index] % modulus != 0);
    let subgroup = |index: usize| (index / size, rows[index][0]);
    for index in (0..2 * size).filter(is_active) {
        let (&[own, lane, width, count], results) = rows[index].split_first_chunk().unwrap();
        assert!((sizes.min..=sizes.max).contains(&width) && lane < width && own < count);
        assert_eq!(count, (size as u32).div_ceil(width));
        let peers =
            (0..2 * size).filter(|&peer| is_active(&peer) && subgroup(peer) == subgroup(index));
        let lanes: Lanes = peers.map(|peer| (rows[peer][1], values[peer])).collect();
        for ((call, meaning), &found) in calls.iter().zip(results) {
            assert_eq!(found, meaning(&lanes, lane), "{call} in lane {lane} of {lanes:?}");
        }
    }
    Ok(())
}

fn every_function(device: &Device) -> Result<()> {
    check(&[COLLECTIVES, EXCHANGES].concat(), 128, None, device)
}

fn partial_subgroups(device: &Device) -> Result<()> {
    [1, 45].into_iter().try_for_each(|size| check(COLLECTIVES, size, None, device))
}

fn within_branches(device: &Device) -> Result<()> {
    check(COLLECTIVES, 70, Some(3), device)
}

/// Those that have left a loop, a switch or a function take no part in its later calls.
fn after_exits(device: &Device) -> Result<()> {
    let keys = [0u32, 1, 2, 3].repeat(8);
    let launched = Kernel::new(include_str!("../kernels/subgroup_exits.wgsl"))?
        .launch()
        .read("keys", &vector(&keys, device))
        .output("counts", &[32, 7], DType::U32)
        .workgroups([1; 3]);
    if !has_subgroups(device) || device.info().api == Api::OpenCl {
        assert_refused(launched, &["kernel:", "run on `cpu`"]);
        return Ok(());
    }
    // In quarters of a subgroup, for each key.
    let quarters =
        [[1, 0, 2, 0, 4, 3], [1, 3, 2, 3, 7, 3], [1, 3, 0, 3, 9, 3], [1, 5, 1, 3, 10, 0]];
    for (counts, key) in launched?.to_vec::<u32>()?.chunks(7).zip(keys) {
        assert_eq!(
            counts[..6],
            quarters[key as usize].map(|count| count * counts[6] / 4),
            "key {key}"
        );
    }
    Ok(())
}

fn reduction_and_prefix_sum(device: &Device) -> Result<()> {
    let values: Vec<u32> = (0..768).map(|i| i * i % 97).collect();
    let total = Kernel::new(include_str!("../kernels/subgroup_sum.wgsl"))?
        .launch()
        .read("values", &vector(&values[..700], device))
        .output("total", &[], DType::U32)
        .elements(700);
    if !has_subgroups(device) {
        assert_refused(total, &["kernel:11:", "has no subgroups"]);
        return Ok(());
    }
    assert_eq!(total?.item::<u32>()?, values[..700].iter().sum::<u32>());

    let mut data = Tensor::from_slice(&values, &[768], device)?;
    let prefix_sum = Kernel::new(include_str!("../kernels/subgroup_prefix_sum.wgsl"))?;
    prefix_sum.launch().write("data", &mut data).elements(768)?;
    let expected: Vec<u32> = (0..768).map(|i| values[i / 256 * 256..=i].iter().sum()).collect();
    assert_eq!(data.to_vec::<u32>()?, expected);
    Ok(())
}
