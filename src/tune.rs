//! Searches for the fastest matmul tiles on a device.

use std::{fmt, path::PathBuf, time::Duration};

use crate::{
    DType, Device, Result, backend::tuning::Winners, platform::clock::Instant,
    shader::builtin::Tiles, trial::Trial,
};

/// What a search tried, and what it kept.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TuneReport {
    /// The configurations that were tried, in order. Empty for the CPU, which has nothing to tune.
    pub trials: Vec<TuneTrial>,
    /// How many there are to try, given the time.
    pub candidates: usize,
    /// The rows and columns of the matrices that were timed.
    pub size: usize,
    /// The file that keeps the winners for later processes, or why they could not be kept.
    pub saved: Option<Result<PathBuf, String>>,
}

/// One configuration's result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneTrial {
    /// The operands' dtype.
    pub dtype: DType,
    /// The kernel and its tiles, as the placement log names them.
    pub kernel: String,
    /// Its speed in GFLOP/s, or why it failed or was wrong.
    pub gflops: Result<f64, String>,
    /// Whether it is the fastest for its dtype.
    pub is_winner: bool,
}

/// Times matmul configurations on a device, and uses the fastest from then on.
///
/// Earlier winners and the likeliest go first, and none is started after `budget`. Each must give
/// a right result before it may win. The winners are kept on disk, by device, driver, limits and
/// kernel version. `progress` sees the report after each trial.
pub fn tune(
    device: &Device,
    budget: Duration,
    mut progress: impl FnMut(&TuneReport),
) -> Result<TuneReport> {
    let Some(tuning) = device.engine().backend.tuning() else { return Ok(TuneReport::default()) };
    let start = Instant::now();
    // A device of its own, so that a bad candidate never computes anyone's results.
    let bench = device.with_limits(device.info().limits)?;
    let mut candidates = Configuration::all(&bench);
    for default in candidates.iter().take(1) {
        default.force(&bench);
    }
    let single = Trial::sized_for(&bench, Duration::from_millis(20).min(budget / 200))?;
    let half = candidates
        .iter()
        .any(|candidate| candidate.dtype() == DType::F16)
        .then(|| Trial::new(single.size(), DType::F16, &bench))
        .transpose()?;
    // The last search's winners go first, so that a shorter one loses nothing.
    let kept = tuning.winners();
    candidates.sort_by_key(|candidate| {
        (candidate.dtype == DType::F16, kept.of(candidate.dtype) != Some(candidate.tiles))
    });
    // Matrix units can gain the most, so f16 comes just after the first for f32.
    candidates
        .get_mut(1..)
        .unwrap_or_default()
        .sort_by_key(|candidate| candidate.dtype != DType::F16);

    let mut report =
        TuneReport { candidates: candidates.len(), size: single.size(), ..TuneReport::default() };
    for candidate in &candidates {
        if start.elapsed() > budget && !report.trials.is_empty() {
            break;
        }
        candidate.force(&bench);
        let trial = half.as_ref().filter(|_| candidate.dtype() == DType::F16).unwrap_or(&single);
        let gflops = trial
            .gflops(Duration::from_millis(200).min(budget / 100))
            .map_err(|error| error.to_string());
        bench.engine().health()?;
        report.trials.push(TuneTrial {
            dtype: candidate.dtype(),
            kernel: candidate.to_string(),
            gflops,
            is_winner: false,
        });
        progress(&report);
    }
    let mut winner = |dtype: DType| {
        if report.trials.iter().all(|trial| trial.dtype != dtype) {
            return kept.of(dtype);
        }
        let passed = report.trials.iter_mut().zip(&candidates).filter_map(|(trial, candidate)| {
            Some((*trial.gflops.as_ref().ok()?, trial, candidate))
        });
        let (_, trial, candidate) = passed
            .filter(|(_, trial, _)| trial.dtype == dtype)
            .max_by(|a, b| a.0.total_cmp(&b.0))?;
        trial.is_winner = true;
        Some(candidate.tiles)
    };
    let winners = Winners { single: winner(DType::F32), half: winner(DType::F16) };
    report.saved =
        Some(tuning.adopt(winners).map(PathBuf::from).map_err(|error| error.to_string()));
    Ok(report)
}

/// One of the ways to multiply matrices that a search tries.
#[derive(Clone, Copy)]
pub struct Configuration {
    tiles: Tiles,
    dtype: DType,
}

impl Configuration {
    /// Those that fit a device. The first is its default.
    pub fn all(device: &Device) -> Vec<Self> {
        let Some(tuning) = device.engine().backend.tuning() else { return Vec::new() };
        let of =
            |dtype| tuning.candidates(dtype).into_iter().map(move |tiles| Self { tiles, dtype });
        of(DType::F32).chain(of(DType::F16)).collect()
    }

    /// The dtype of the operands that it is for.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Makes a device from [`Device::with_limits`] use this, in place of any vendor's library too.
    pub fn force(&self, device: &Device) {
        if let Some(tuning) = device.engine().backend.tuning() {
            tuning.force(self.tiles);
        }
    }

    /// Keeps this for f32, as if it had won a search. Returns whether it was saved.
    pub fn adopt(&self, device: &Device) -> bool {
        let winners = Winners { single: Some(self.tiles), half: None };
        device.engine().backend.tuning().is_some_and(|tuning| tuning.adopt(winners).is_ok())
    }
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tiles.fmt(f)
    }
}
