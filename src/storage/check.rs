//! Conditions that can only be tested once queued work has run.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::{HostBuffer, Storage};
use crate::{DType, Error, Result};

/// Makes the error of a failed check from its status.
type Explain = dyn Fn(&[i64]) -> Error + Send + Sync;

/// A test of a few integers on a device. The results that depend on it carry it, so a failure is
/// reported by every read of them, on whichever thread, and never turns into plausible values.
pub(crate) struct Check {
    /// Older checks have lower ones.
    number: u64,
    status: Mutex<Option<Arc<Storage>>>,
    /// A range for each value of the status, or one for all of them.
    pub valid: Vec<RangeInclusive<i64>>,
    explain: Box<Explain>,
    result: OnceLock<Result<()>>,
}

impl Check {
    /// The status is i64, u32 or bool.
    pub fn new(
        status: Arc<Storage>,
        valid: &[RangeInclusive<i64>],
        explain: impl Fn(&[i64]) -> Error + Send + Sync + 'static,
    ) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            number: NEXT.fetch_add(1, Relaxed),
            status: Mutex::new(Some(status)),
            valid: valid.into(),
            explain: Box::new(explain),
            result: OnceLock::new(),
        }
    }

    /// What has to be read for [`Self::validate`], unless there is a result already.
    pub fn status(&self) -> Option<Arc<Storage>> {
        self.status.lock().clone()
    }

    pub fn validate(&self, status: HostBuffer) {
        let values: Vec<i64> = match status.dtype() {
            DType::I64 => status.into_vec(),
            DType::U32 => status.into_vec::<u32>().into_iter().map(i64::from).collect(),
            _ => status.bytes().iter().map(|&byte| byte.into()).collect(),
        };
        let passes = values
            .iter()
            .zip(self.valid.iter().cycle())
            .all(|(value, valid)| valid.contains(value));
        self.result.get_or_init(|| if passes { Ok(()) } else { Err((self.explain)(&values)) });
        self.status.lock().take();
    }

    pub fn result(&self) -> Option<&Result<()>> {
        self.result.get()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result(), Some(Err(_)))
    }

    pub fn has_passed(&self) -> bool {
        matches!(self.result(), Some(Ok(())))
    }
}

/// A set of checks, oldest first, that is cheap to pass on.
#[derive(Clone, Default)]
pub(crate) struct Checks(Option<Arc<[Arc<Check>]>>);

impl Checks {
    pub fn of(check: Arc<Check>) -> Self {
        Self(Some([check].into()))
    }

    pub fn as_slice(&self) -> &[Arc<Check>] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn contains(&self, check: &Check) -> bool {
        self.as_slice().binary_search_by_key(&check.number, |own| own.number).is_ok()
    }

    /// Takes on the checks of values that these are computed from.
    #[inline]
    pub fn inherit(&mut self, source: &Self) {
        match (&self.0, &source.0) {
            (_, Some(theirs)) if theirs.iter().all(|check| check.has_passed()) => {}
            (_, None) => {}
            (None, _) => self.clone_from(source),
            (Some(own), Some(theirs)) if Arc::ptr_eq(own, theirs) => {}
            (Some(own), Some(theirs)) => {
                let both = own.iter().chain(&**theirs);
                let mut open: Vec<_> = both.filter(|check| !check.has_passed()).cloned().collect();
                open.sort_by_key(|check| check.number);
                open.dedup_by_key(|check| check.number);
                // One failure is enough to report, and more would pile up in a loop.
                if let Some(failed) = open.iter().position(|check| check.has_failed()) {
                    open.truncate(failed + 1);
                }
                self.0 = Some(open.into());
            }
        }
    }
}
