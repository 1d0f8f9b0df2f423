//! `anygpu run`

use std::{path::PathBuf, str::FromStr};

use anygpu::{CheckOptions, Device, Kernel, VariableKind, internals};

use crate::{
    Adapter, Outcome,
    assignment::{Assignment, assignment},
    output,
};

#[derive(clap::Args)]
pub struct Options {
    /// A WGSL compute shader, in one file or in several
    #[arg(required = true)]
    kernel: Vec<PathBuf>,
    /// How many workgroups to run
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = workgroups)]
    workgroups: [u32; 3],
    /// Gives a variable the array in a file. A struct takes the array's bytes
    #[arg(long, value_name = "NAME=IN.npy", num_args = 1.., value_parser = assignment::<PathBuf>)]
    bind: Vec<Assignment<PathBuf>>,
    /// Sets a uniform, or a part of one, to numbers with commas between them
    #[arg(long, value_name = "NAME.FIELD=VALUE", num_args = 1.., value_parser = assignment::<Numbers>)]
    field: Vec<Assignment<Numbers>>,
    /// Saves a variable afterwards, with the shape and dtype that it was bound with
    #[arg(long, value_name = "NAME=OUT.npy", num_args = 1.., value_parser = assignment::<PathBuf>)]
    save: Vec<Assignment<PathBuf>>,
    /// The entry point, where there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// Sets an override to a number, true or false
    #[arg(long, value_name = "OVERRIDE=VALUE", value_parser = assignment::<Number>)]
    set: Vec<Assignment<Number>>,
    /// Run on the CPU under the checker, which reports races, indices out of range and endless loops
    #[arg(long)]
    check: bool,
    /// Also report the first NaN that the kernel makes
    #[arg(long, requires = "check")]
    nan: bool,
    /// Report a loop that takes more steps than this [default: 10000000]
    #[arg(long, value_name = "STEPS", requires = "check")]
    max_steps: Option<u64>,
    #[command(flatten)]
    adapter: Adapter,
}

impl Options {
    fn check(&self) -> Option<CheckOptions> {
        let options = self.check.then(CheckOptions::default)?;
        let options = if self.nan { options.nans() } else { options };
        Some(self.max_steps.map_or(options, |steps| options.max_loop_steps(steps)))
    }
}

#[derive(Clone)]
struct Number(f64);

impl FromStr for Number {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.parse().or_else(|_| text.trim_end_matches(['u', 'i', 'f', 'h']).parse());
        number
            .or_else(|_| text.parse::<bool>().map(f64::from))
            .map(Self)
            .map_err(|_| "the value must be a number, true or false")
    }
}

#[derive(Clone)]
struct Numbers(Vec<internals::Number>);

impl FromStr for Numbers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| match text.trim_end_matches(['u', 'i']).parse() {
            Ok(whole) => Ok(internals::Number::Whole(whole)),
            Err(_) => text.parse().map(|Number(value)| internals::Number::Float(value)),
        };
        text.split(',')
            .map(str::trim)
            .map(number)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|_| "give numbers, as in 1,0.5")
    }
}

fn workgroups(text: &str) -> Result<[u32; 3], &'static str> {
    match text
        .split(',')
        .map(|count| count.trim().parse())
        .collect::<Result<Vec<u32>, _>>()
        .as_deref()
    {
        Ok(counts) if counts.len() <= 3 => {
            Ok([0, 1, 2].map(|axis| counts.get(axis).copied().unwrap_or(1)))
        }
        _ => Err("give one to three whole numbers, as in 64,8"),
    }
}

pub fn run(options: &Options) -> Outcome {
    let kernel = Kernel::from_files(&options.kernel)?;
    let position = |name: &str| {
        let unbound = || {
            format!(
                "`{name}` cannot be saved, since nothing is bound to it; add `--bind {name}=FILE`, which also gives its shape and dtype"
            )
        };
        options.bind.iter().position(|bound| bound.name == name).ok_or_else(unbound)
    };
    let saved =
        options.save.iter().map(|saved| position(&saved.name)).collect::<Result<Vec<_>, _>>()?;
    let device = options.adapter.open()?;
    let cpu = Device::cpu();
    let load = |bound: &Assignment<PathBuf>| {
        internals::load_unchanged(
            &bound.value,
            if kernel.variable(&bound.name) == Some(VariableKind::Uniform) {
                &cpu
            } else {
                &device
            },
        )
    };
    let mut tensors = options.bind.iter().map(load).collect::<Result<Vec<_>, _>>()?;

    let mut launch =
        options.set.iter().fold(kernel.launch(), |launch, set| launch.set(&set.name, set.value.0));
    launch = options
        .field
        .iter()
        .fold(launch, |launch, field| launch.field(&field.name, &field.value.0[..]));
    if let Some(entry) = &options.entry {
        launch = launch.entry(entry);
    }
    if let Some(check) = options.check() {
        output::note(format_args!("the checker runs the kernel on {}", cpu.info()));
        launch = launch.check_with(check);
    }
    for (bound, tensor) in options.bind.iter().zip(&mut tensors) {
        launch = internals::bind_as_declared(launch, &bound.name, tensor)?;
    }
    launch.on(&device).workgroups(options.workgroups)?;
    device.sync()?;
    options
        .save
        .iter()
        .zip(saved)
        .try_for_each(|(saved, index)| output::save(&tensors[index], &saved.name, &saved.value))
}
