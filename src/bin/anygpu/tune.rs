//! `anygpu tune`

use std::time::{Duration, Instant};

use crate::{
    Adapter, Outcome,
    output::{self, Progress},
};

#[derive(clap::Args)]
pub struct Options {
    /// No configuration is started after this many seconds
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    #[command(flatten)]
    adapter: Adapter,
}

pub fn run(options: &Options) -> Outcome {
    let device = options.adapter.open()?;
    let budget = Duration::from_secs(options.seconds.into());
    let start = Instant::now();
    let mut progress = Progress::new("tuning");
    let report = anygpu::tune(&device, budget, |report| {
        progress.show(
            (report.trials.len() as f64 / report.candidates as f64)
                .max(start.elapsed().div_duration_f64(budget)),
        );
    })?;
    drop(progress);
    let Some(saved) = report.saved else {
        return output::print("The native CPU back end has nothing to tune.");
    };
    let mut rows = vec![["", "DTYPE", "KERNEL", "GFLOP/s"].map(String::from).to_vec()];
    for trial in &report.trials {
        let result = trial
            .gflops
            .as_ref()
            .map_or_else(|error| format!("rejected: {error}"), |gflops| format!("{gflops:.1}"));
        rows.push(vec![
            if trial.is_winner { "*" } else { "" }.into(),
            trial.dtype.to_string(),
            trial.kernel.clone(),
            result,
        ]);
    }
    output::print(output::table(&rows))?;
    output::print(format_args!(
        "Tried {} of {} at {} cubed.",
        report.trials.len(),
        report.candidates,
        report.size
    ))?;
    let path = saved.map_err(|error| format!("the winners could not be kept: {error}; set ANYGPU_CACHE to a folder that may be written"))?;
    output::print(format_args!("The winners (*) are kept in {}", path.display()))
}
