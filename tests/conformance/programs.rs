//! Seeded random programs of integer arithmetic, nested control flow, pointers and subgroup calls.
//! Each is generated as a tree, which is both written as WGSL and run here.

use std::fmt::Write;

use anygpu::{Api, DType, Device, Kernel, Result, Tensor};
use fastrand::Rng;

crate::cases! {
    Kernel: random_programs, programs_of_ids;
}

const VARIABLES: usize = 4;
type State = [u32; VARIABLES];

/// WGSL in which `A` and `B` are the operands, and what it means.
type Operator = (&'static str, fn(u32, u32) -> u32);

const OPERATORS: [Operator; 21] = [
    ("(A + B)", u32::wrapping_add),
    ("(A - B)", u32::wrapping_sub),
    ("(A * B)", u32::wrapping_mul),
    ("(A ^ B)", |a, b| a ^ b),
    ("(A / (B % 5u))", |a, b| a.checked_div(b % 5).unwrap_or(a)),
    ("(A % B)", |a, b| a.checked_rem(b).unwrap_or(0)),
    ("(A << (B % 32u))", u32::wrapping_shl),
    ("u32(i32(A) >> (B % 32u))", |a, b| (a as i32).wrapping_shr(b) as u32),
    ("u32(i32(A) / (i32(B % 7u) - 3))", |a, b| {
        (a as i32).checked_div((b % 7) as i32 - 3).unwrap_or(a as i32) as u32
    }),
    ("u32(i32(A) * i32(B) + 1)", |a, b| a.wrapping_mul(b).wrapping_add(1)),
    ("u32(min(i32(A), i32(B)))", |a, b| (a as i32).min(b as i32) as u32),
    ("(countOneBits(A) + firstLeadingBit(B))", |a, b| {
        a.count_ones().wrapping_add(31u32.wrapping_sub(b.leading_zeros()))
    }),
    ("(A / B)", |a, b| a.checked_div(b).unwrap_or(a)),
    ("(A & B)", |a, b| a & b),
    ("(A >> (B % 32u))", u32::wrapping_shr),
    ("max(A, B)", u32::max),
    ("u32(clamp(i32(A), 3, i32(B % 64u) + 3))", |a, b| {
        (a as i32).clamp(3, (b % 64) as i32 + 3) as u32
    }),
    ("u32(i32(A) % i32(B))", |a, b| (a as i32).checked_rem(b as i32).unwrap_or(0) as u32),
    ("u32(i32(A) <= i32(B))", |a, b| u32::from(a as i32 <= b as i32)),
    ("u32(A != B)", |a, b| u32::from(a != b)),
    ("u32(A < B)", |a, b| u32::from(a < b)),
];

/// A subgroup function, and what it gives a lane, from all lanes' values.
type Collective = (&'static str, fn(&[u32], usize) -> u32);

fn sum(values: &[u32]) -> u32 {
    values.iter().fold(0, |sum, &x| sum.wrapping_add(x))
}

const COLLECTIVES: [Collective; 6] = [
    ("subgroupAdd", |all, _| sum(all)),
    ("subgroupInclusiveAdd", |all, lane| sum(&all[..=lane])),
    ("subgroupExclusiveAdd", |all, lane| sum(&all[..lane])),
    ("subgroupMin", |all, _| *all.iter().min().unwrap()),
    ("subgroupXor", |all, _| all.iter().fold(0, |bits, x| bits ^ x)),
    ("subgroupBroadcastFirst", |all, _| all[0]),
];

/// Where a program keeps its variables.
struct Home {
    /// A pointer's type, in which `T` is what it points to.
    pointer: &'static str,
    place: &'static str,
    /// Of each round's nesting. llvmpipe compiles every access to memory as a loop, and slowly.
    depths: [u32; 3],
}

const HOMES: [Home; 4] = [
    Home { pointer: "ptr<function, T>", place: "own", depths: [3, 2, 2] },
    Home { pointer: "ptr<private, T>", place: "pair[i % 2u]", depths: [2, 1, 0] },
    Home { pointer: "ptr<workgroup, T>", place: "near[i % 50u]", depths: [1, 1, 0] },
    Home { pointer: "ptr<storage, T, read_write>", place: "data[i]", depths: [1, 1, 0] },
];

enum Expression {
    Variable(usize),
    Number(u32),
    /// The variable that a value picks.
    Picked(Box<Expression>),
    Apply(Operator, Box<[Expression; 2]>),
}

enum Statement {
    /// To the variable that the first value picks.
    Assign(Expression, Expression),
    Set(usize, Expression),
    If(Expression, [Vec<Statement>; 2]),
    Switch(Expression, [Vec<Statement>; 2]),
    Loop(Expression, Vec<Statement>),
    Call(Vec<Statement>),
    Exit(Expression, Exit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Break,
    Continue,
    Return,
}

fn expression(rng: &mut Rng, depth: u32) -> Expression {
    match rng.u8(..6) {
        _ if depth == 0 => Expression::Variable(rng.usize(..VARIABLES)),
        0 => Expression::Picked(Box::new(expression(rng, depth - 1))),
        _ => Expression::Apply(
            OPERATORS[rng.usize(..OPERATORS.len())],
            Box::new([expression(rng, depth - 1), expression(rng, 0)]),
        ),
    }
}

fn block(rng: &mut Rng, depth: u32, in_loop: bool) -> Vec<Statement> {
    let statement = |rng: &mut Rng| match (rng.u8(..10), expression(rng, 1)) {
        (0, test) if depth > 0 => {
            Statement::If(test, [0; 2].map(|_| block(rng, depth - 1, in_loop)))
        }
        (1, test) if depth > 0 => {
            Statement::Switch(test, [0; 2].map(|_| block(rng, depth - 1, in_loop)))
        }
        (2 | 3, count) if depth > 0 => Statement::Loop(count, block(rng, depth - 1, true)),
        (4, _) if depth > 0 => Statement::Call(block(rng, depth - 1, false)),
        (5 | 6, test) => Statement::Exit(
            test,
            [Exit::Return, Exit::Break, Exit::Continue][if in_loop { rng.usize(..3) } else { 0 }],
        ),
        (_, pick) => Statement::Assign(pick, expression(rng, 2)),
    };
    (0..rng.usize(2..5)).map(|_| statement(rng)).collect()
}

impl Expression {
    fn wgsl(&self) -> String {
        match self {
            Self::Variable(index) => format!("(*v)[{index}]"),
            Self::Number(number) => format!("number({number}u)"),
            Self::Picked(pick) => format!("(*v)[{} % 4u]", pick.wgsl()),
            Self::Apply((text, _), operands) => text
                .replacen('A', "{a}", 1)
                .replace("(B", "({b}")
                .replace(" B", " {b}")
                .replace("{a}", &operands[0].wgsl())
                .replace("{b}", &operands[1].wgsl()),
        }
    }

    fn value(&self, state: &State) -> u32 {
        match self {
            Self::Variable(index) => state[*index],
            Self::Number(number) => *number,
            Self::Picked(pick) => state[pick.value(state) as usize % VARIABLES],
            Self::Apply((_, apply), operands) => {
                apply(operands[0].value(state), operands[1].value(state))
            }
        }
    }
}

fn write(block: &[Statement], functions: &mut Vec<String>) -> String {
    let mut text = String::new();
    for statement in block {
        let mut write = |block| write(block, functions);
        let line = match statement {
            Statement::Set(index, value) => format!("(*v)[{index}] = {};", value.wgsl()),
            Statement::Assign(pick, value) => {
                format!("add(&(*v)[{} % 4u], {});", pick.wgsl(), value.wgsl())
            }
            Statement::If(test, [accept, reject]) => format!(
                "if {} % 2u == 0u {{\n{}}} else {{\n{}}}",
                test.wgsl(),
                write(accept),
                write(reject)
            ),
            Statement::Switch(test, [some, rest]) => format!(
                "switch {} % 4u {{ default: {{\n{}}} case 0u, 2u: {{\n{}}} case 3u: {{}} }}",
                test.wgsl(),
                write(rest),
                write(some)
            ),
            Statement::Loop(count, body) => format!(
                "for (var left = {} % 4u; left > 0u; left--) {{\n{}}}",
                count.wgsl(),
                write(body)
            ),
            Statement::Exit(test, exit) => format!(
                "if {} % 5u == 2u {{ {}; }}",
                test.wgsl(),
                format!("{exit:?}").to_lowercase()
            ),
            Statement::Call(body) => {
                let body = write(body);
                functions.push(format!("fn f{}(v: Variables) {{\n{body}}}", functions.len()));
                format!("f{}(v);", functions.len() - 1)
            }
        };
        writeln!(text, "{line}").unwrap();
    }
    text
}

fn run(block: &[Statement], state: &mut State) -> Option<Exit> {
    block.iter().find_map(|statement| match statement {
        Statement::Assign(pick, value) => {
            let index = pick.value(state) as usize % VARIABLES;
            state[index] = state[index].wrapping_add(value.value(state));
            None
        }
        Statement::Set(index, value) => {
            state[*index] = value.value(state);
            None
        }
        Statement::If(test, arms) => run(&arms[test.value(state) as usize % 2], state),
        Statement::Switch(test, _) if test.value(state) % 4 == 3 => None,
        Statement::Switch(test, arms) => {
            run(&arms[test.value(state) as usize % 2], state).filter(|&exit| exit != Exit::Break)
        }
        Statement::Loop(count, body) => (0..count.value(state) % 4)
            .find_map(|_| run(body, state).filter(|&exit| exit != Exit::Continue))
            .filter(|&exit| exit == Exit::Return),
        Statement::Call(body) => run(body, state).and(None),
        Statement::Exit(test, exit) => (test.value(state) % 5 == 2).then_some(*exit),
    })
}

/// A call in which invocations part ways, and then a subgroup call that adds to each one's first variable.
struct Round {
    alone: Statement,
    together: Option<(Collective, Expression)>,
}

fn source(rounds: &[Round], Home { pointer, place, .. }: &Home) -> String {
    let (mut functions, mut body) = (Vec::new(), String::new());
    for Round { alone, together } in rounds {
        body += &write(std::slice::from_ref(alone), &mut functions);
        if let Some(((name, _), operand)) = together {
            writeln!(body, "add(&(*v)[0], {name}({}));", operand.wgsl()).unwrap();
        }
    }
    let lane = if rounds[0].together.is_some() { "subgroupExclusiveAdd(1u)" } else { "0u" };
    let [part, whole] = ["u32", "array<u32, 4>"].map(|ty| pointer.replace('T', ty));
    let functions = functions.join("\n").replace("Variables", &whole);
    format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<array<u32, 4>>;
        @group(0) @binding(1) var<storage, read_write> lanes: array<u32>;
        var<private> pair: array<array<u32, 4>, 2>;
        var<workgroup> near: array<array<u32, 4>, 50>;
        fn add(to: {part}, x: u32) {{ *to += x; }}
        {functions}
        @compute @workgroup_size(50) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            let i = id.x; var own: array<u32, 4>; let v = &{place}; *v = data[i];
            {body}
            data[i] = *v; lanes[i] = {lane};
        }}"
    )
}

fn run_subgroup(rounds: &[Round], states: &mut [State]) {
    for Round { alone, together } in rounds {
        states
            .iter_mut()
            .for_each(|state| assert_eq!(run(std::slice::from_ref(alone), state), None));
        if let Some(((_, meaning), operand)) = together {
            let operands: Vec<_> = states.iter().map(|state| operand.value(state)).collect();
            for (lane, state) in states.iter_mut().enumerate() {
                state[0] = state[0].wrapping_add(meaning(&operands, lane));
            }
        }
    }
}

fn random_programs(device: &Device) -> Result<()> {
    let count = std::env::var("ANYGPU_TEST_PROGRAMS").map_or(8, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let shares = seed / 4 % 2 == 1 && crate::subgroups::has_subgroups(device);
        let home = &HOMES[seed as usize % HOMES.len()];
        let rounds = home.depths.map(|depth| Round {
            alone: Statement::Call(block(&mut rng, depth, false)),
            together: shares.then(|| (rng.choice(COLLECTIVES).unwrap(), expression(&mut rng, 1))),
        });
        let source = source(&rounds, home);
        let mut states: Vec<State> = (0..150)
            .map(|_| {
                [rng.u32(..), rng.u32(..9), rng.u32(..), [0, 1 << 31, u32::MAX][rng.usize(..3)]]
            })
            .collect();
        let mut data = Tensor::from_vec(states.concat(), &[600], device)?;
        let kernel = Kernel::new(&source)?;
        let lanes = kernel
            .launch()
            .write("data", &mut data)
            .output("lanes", &[150], DType::U32)
            .elements(150)?;
        let mut rest = &mut states[..];
        for subgroup in lanes.to_vec::<u32>()?.chunk_by(|lane, next| lane < next) {
            run_subgroup(&rounds, rest.split_off_mut(..subgroup.len()).unwrap());
        }
        assert!(data.to_vec::<u32>()? == states.concat(), "seed {seed}:\n{source}");
    }
    Ok(())
}

impl Expression {
    /// With numbers in place of what a value picks, and of some operands.
    fn make_plain(&mut self, rng: &mut Rng) {
        match self {
            Self::Apply(_, operands) => {
                operands.iter_mut().for_each(|operand| operand.make_plain(rng))
            }
            Self::Variable(_) if rng.u8(..4) > 0 => {}
            _ => {
                *self = Self::Number(
                    [0, 1, 2, 7, 16, 63, 100, 1000, 1 << 31, u32::MAX][rng.usize(..10)],
                )
            }
        }
    }
}

/// With no computed index, so that a compiler can follow each variable.
fn make_plain(block: &mut [Statement], rng: &mut Rng) {
    for statement in block {
        if let Statement::Assign(..) = statement {
            let depth = rng.u32(..3);
            *statement = Statement::Set(rng.usize(..VARIABLES), expression(rng, depth));
        }
        let (value, blocks) = match statement {
            Statement::If(test, arms) | Statement::Switch(test, arms) => {
                (Some(test), &mut arms[..])
            }
            Statement::Loop(count, body) => (Some(count), std::slice::from_mut(body)),
            Statement::Call(body) => (None, std::slice::from_mut(body)),
            Statement::Set(_, value) | Statement::Assign(_, value) | Statement::Exit(value, _) => {
                (Some(value), &mut [][..])
            }
        };
        if let Some(value) = value {
            value.make_plain(rng);
        }
        blocks.iter_mut().for_each(|block| make_plain(block, rng));
    }
}

/// Their values start as ids, which are the same or rise evenly among neighbours, until arithmetic or a branch ends that.
fn programs_of_ids(device: &Device) -> Result<()> {
    let usual = if device.info().api == Api::Cpu { 400 } else { 4 };
    let count = std::env::var("ANYGPU_TEST_PROGRAMS").map_or(usual, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let mut program = [Statement::Call(block(&mut rng, seed as u32 % 4, false))];
        make_plain(&mut program, &mut rng);
        let size: [u32; 3] = [[64, 1, 1], [8, 8, 1], [5, 3, 2], [16, 16, 1]][rng.usize(..4)];
        let workgroups = [rng.u32(1..10), rng.u32(1..4), rng.u32(1..3)];
        let [width, height, depth] = [0, 1, 2].map(|axis| size[axis] * workgroups[axis]);
        let start = [0, 50, (1 << 31) - 100, u32::MAX - 100][rng.usize(..4)];
        let (input, id) = match rng.bool() {
            true => ("@builtin(global_invocation_id) id: vec3u", "id".into()),
            false => (
                "@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) id: vec3u",
                format!("group * vec3u({}, {}, {}) + id", size[0], size[1], size[2]),
            ),
        };
        let mut functions = Vec::new();
        let body = write(&program, &mut functions);
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> data: array<array<u32, 4>>;
            fn number(value: u32) -> u32 {{ return value; }}
            {}
            @compute @workgroup_size({}, {}, {}) fn main({input}) {{
                let at = {id};
                let i = (at.z * {height}u + at.y) * {width}u + at.x;
                var own = array(at.x + {start}u, at.y, arrayLength(&data), 1000u - i);
                let v = &own;
                {body}
                data[i] = own;
            }}",
            functions.join("\n").replace("Variables", "ptr<function, array<u32, 4>>"),
            size[0],
            size[1],
            size[2],
        );
        let len = width * height * depth;
        let expected = (0..len).flat_map(|i| {
            let mut state =
                [(i % width).wrapping_add(start), i / width % height, len, 1000u32.wrapping_sub(i)];
            run(&program, &mut state);
            state
        });
        let kernel = Kernel::new(&source)?;
        let launch = kernel.launch().on(device).output("data", &[4 * len as usize], DType::U32);
        let data = launch.workgroups(workgroups)?.to_vec::<u32>()?;
        assert!(data.into_iter().eq(expected), "seed {seed}, {workgroups:?}:\n{source}");
    }
    Ok(())
}
