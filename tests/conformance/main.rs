//! One table of cases, each run wherever it can differ, against references that share no code with the library.
//!
//! A trial is named `ROUTE::TOPIC::CASE`. `ROUTE-tight` is the same route with tiny limits, so that
//! every operation has to be split.

mod arrays;
mod attention;
mod complex;
mod complex_reference;
mod convolution;
mod dtypes;
mod elementwise;
mod epilogues;
mod faults;
mod fine_tuning;
#[cfg(feature = "fft")]
mod fourier;
mod fusion;
mod gradients;
mod grids;
mod indexing;
mod integers;
mod kernels;
mod launches;
#[cfg(feature = "linalg")]
mod linalg;
mod matmul;
mod memory;
mod order;
mod pending;
mod programs;
mod reach;
mod reductions;
mod reference;
#[path = "../support/routes.rs"]
mod routes;
mod routines;
mod rows;
mod sizes;
mod statistics;
mod subgroups;
mod subscripts;
mod training;
mod traps;
mod watching;
#[cfg(web)]
mod web;
mod writing;

use anygpu::{Api, Device};
use libtest_mimic::{Arguments, Trial};

use self::reach::Reach;

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    /// Also runs with tiny limits. These are small, and between them use every built-in kernel.
    Split,
    /// Too much work for a checker that interprets kernels.
    Large,
    /// It counts what the CPU does not have.
    GpuOnly,
}

pub struct Case {
    name: String,
    reach: Reach,
    tag: Option<Tag>,
    run: fn(&Device) -> anygpu::Result<()>,
}

/// Lists a module's cases, after their [`Reach`] and any [`Tag`].
macro_rules! cases {
    ($($reach:ident $(, $tag:ident)?: $($case:ident),+;)+) => {
        pub fn cases() -> Vec<crate::Case> {
            let topic = module_path!().rsplit("::").next().unwrap();
            let mut all = Vec::new();
            $(
                let (reach, tag) = (crate::Reach::$reach, [$(crate::Tag::$tag)?].first().copied());
                $(all.push(crate::Case { name: format!("{topic}::{}", stringify!($case)), reach, tag, run: $case });)+
            )+
            all
        }
    };
}
use cases;

/// A device whose counts no other trial changes.
pub fn isolated(device: &Device) -> Device {
    device.with_limits(device.info().limits).unwrap()
}

fn family(api: Api) -> String {
    if matches!(api, Api::Cpu | Api::Cuda | Api::OpenCl) { api.to_string() } else { "wgpu".into() }
}

fn all_cases() -> Vec<Case> {
    let topics = [
        elementwise::cases,
        fusion::cases,
        epilogues::cases,
        pending::cases,
        matmul::cases,
        reductions::cases,
        rows::cases,
        memory::cases,
        dtypes::cases,
        indexing::cases,
        subscripts::cases,
        arrays::cases,
        writing::cases,
        order::cases,
        integers::cases,
        statistics::cases,
        routines::cases,
        complex::cases,
        #[cfg(feature = "fft")]
        fourier::cases,
        #[cfg(feature = "linalg")]
        linalg::cases,
        attention::cases,
        convolution::cases,
        gradients::cases,
        training::cases,
        fine_tuning::cases,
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
    topics.iter().flat_map(|cases| cases()).collect()
}

fn main() {
    // A page calls `web` instead.
    if cfg!(web) {
        return;
    }
    env_logger::init();
    let cases = all_cases();
    let routes = reach::open_routes();
    // By case, so that threads are on different routes. Some drivers serve one thread at a time.
    let mut trials = Vec::new();
    for &Case { ref name, reach, tag, run } in &cases {
        let size = if tag == Some(Tag::Large) { "::large" } else { "" };
        let trial = |route: &str, device: &Device| {
            let device = device.clone();
            let name = format!("{route}::{name}{size}");
            Trial::test(name.clone(), move || {
                let start = std::time::Instant::now();
                run(&device)?;
                log::info!("{name} took {} ms", start.elapsed().as_millis());
                Ok(())
            })
        };
        for route in &routes {
            let is_moot = tag == Some(Tag::GpuOnly) && route.device.info().api == Api::Cpu;
            if reach >= route.least_reach && !is_moot {
                trials.push(trial(&route.name, &route.device));
            }
            if let Some(tight) = route.tight.as_ref().filter(|_| tag == Some(Tag::Split)) {
                trials.push(trial(&format!("{}-tight", route.name), tight));
            }
        }
    }
    for missing in ["wgpu", "opencl", "cuda"]
        .into_iter()
        .filter(|&wanted| routes.iter().all(|route| family(route.device.info().api) != wanted))
    {
        let absent = |case: &Case| routes::absent(missing, &format!("{missing}::{}", case.name));
        trials.extend(cases.iter().map(absent));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
