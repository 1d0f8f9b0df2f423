//! One table of cases, run on every route, against references that share no code with the library.
//!
//! A trial is named `ROUTE::TOPIC::CASE`. `ROUTE-tight` is the same route with tiny limits, so that
//! every operation has to be split.

mod arrays;
mod attention;
mod convolution;
mod dtypes;
mod elementwise;
mod faults;
mod fusion;
mod gradients;
mod grids;
mod indexing;
mod integers;
mod kernels;
mod launches;
mod matmul;
mod memory;
mod order;
mod programs;
mod reductions;
mod reference;
#[path = "../support/routes.rs"]
mod routes;
mod rows;
mod sizes;
mod statistics;
mod subgroups;
mod training;
mod traps;
mod watching;
mod writing;

use anygpu::{Api, Device};
use libtest_mimic::{Arguments, Trial};

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    /// Also runs with tiny limits. These are small, and between them use every built-in kernel.
    Split,
    Plain,
    /// Too much work for a checker that interprets kernels.
    Large,
}

pub struct Case {
    name: String,
    tag: Tag,
    run: fn(&Device) -> anygpu::Result<()>,
}

/// Lists a module's cases.
macro_rules! cases {
    ($($tag:ident: $($case:ident),+;)+) => {
        pub fn cases() -> Vec<crate::Case> {
            let topic = module_path!().rsplit("::").next().unwrap();
            vec![$($(crate::Case { name: format!("{topic}::{}", stringify!($case)), tag: crate::Tag::$tag, run: $case }),+),+]
        }
    };
}
use cases;

/// A device whose counts no other trial changes.
pub fn isolated(device: &Device) -> Device {
    device.with_limits(device.info().limits).unwrap()
}

fn tight(device: &Device) -> Device {
    let mut limits = device.info().limits;
    (limits.max_binding_bytes, limits.max_bindings, limits.max_workgroups) = (2048, 4, [3, 2, 2]);
    (limits.max_workgroup_invocations, limits.max_workgroup_bytes) = (64, 16 << 10);
    device.with_limits(limits).unwrap()
}

fn family(api: Api) -> String {
    if matches!(api, Api::Cpu | Api::Cuda | Api::OpenCl) { api.to_string() } else { "wgpu".into() }
}

fn main() {
    env_logger::init();
    let topics = [
        elementwise::cases,
        fusion::cases,
        matmul::cases,
        reductions::cases,
        rows::cases,
        memory::cases,
        dtypes::cases,
        indexing::cases,
        arrays::cases,
        writing::cases,
        order::cases,
        integers::cases,
        statistics::cases,
        attention::cases,
        convolution::cases,
        gradients::cases,
        training::cases,
        kernels::cases,
        launches::cases,
        grids::cases,
        subgroups::cases,
        watching::cases,
        traps::cases,
        programs::cases,
        sizes::cases,
        faults::cases,
    ];
    let cases: Vec<_> = topics.iter().flat_map(|cases| cases()).collect();
    // By case, so that threads are on different routes. Some drivers serve one thread at a time.
    let (mut trials, mut apis) = (Vec::from_iter(cases.iter().map(|_| Vec::new())), Vec::new());
    for route in anygpu::internals::routes() {
        let device = route.unwrap_or_else(|error| panic!("a listed route does not open: {error}"));
        let api = device.info().api;
        let earlier = apis.iter().filter(|&&other| other == api).count();
        apis.push(api);
        let route = if family(api) == "wgpu" { format!("wgpu-{api}") } else { api.to_string() };
        let route = if earlier == 0 { route } else { format!("{route}-{earlier}") };
        eprintln!("{route} is {}", device.info());
        let tight = tight(&device);
        for (number, &Case { ref name, tag, run }) in cases.iter().enumerate() {
            let trial = |route: &str, device: Device| {
                Trial::test(
                    format!("{route}::{name}{}", if tag == Tag::Large { "::large" } else { "" }),
                    move || Ok(run(&device)?),
                )
            };
            trials[number].push(trial(&route, device.clone()));
            trials[number].extend(
                (tag == Tag::Split && api != Api::Cpu)
                    .then(|| trial(&format!("{route}-tight"), tight.clone())),
            );
        }
    }
    for missing in ["wgpu", "opencl", "cuda"]
        .into_iter()
        .filter(|&wanted| apis.iter().all(|&api| family(api) != wanted))
    {
        let absent = |case: &Case| routes::absent(missing, &format!("{missing}::{}", case.name));
        trials.push(cases.iter().map(absent).collect());
    }
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}
