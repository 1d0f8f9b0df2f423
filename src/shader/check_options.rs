//! What the checker looks for.

use std::sync::LazyLock;

use crate::{Error, Result, platform::variables};

/// What [`Launch::check_with`](crate::Launch::check_with) reports, besides races and indices out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct CheckOptions {
    pub(crate) finds_nans: bool,
    pub(crate) max_loop_steps: u64,
}

impl Default for CheckOptions {
    fn default() -> Self {
        Self { finds_nans: false, max_loop_steps: 10_000_000 }
    }
}

impl CheckOptions {
    /// Reports the first operation that makes a NaN from operands that have none.
    pub fn nans(self) -> Self {
        Self { finds_nans: true, ..self }
    }

    /// Reports a loop that repeats more often than this. The default is ten million.
    pub fn max_loop_steps(self, steps: u64) -> Self {
        Self { max_loop_steps: steps, ..self }
    }

    /// Those that `ANYGPU_CHECK` sets for every launch.
    pub(crate) fn for_all() -> Result<Option<Self>> {
        static SETTING: LazyLock<Option<String>> =
            LazyLock::new(|| variables::text("ANYGPU_CHECK"));
        SETTING.as_deref().filter(|&text| text != "0").map(Self::parse).transpose()
    }

    fn parse(text: &str) -> Result<Self> {
        let add = |options: Self, word: &str| match word.trim() {
            "1" => Some(options),
            "nan" => Some(options.nans()),
            other => Some(options.max_loop_steps(other.strip_prefix("steps=")?.parse().ok()?)),
        };
        text.split(',').try_fold(Self::default(), add).ok_or_else(|| {
            let reason =
                format!("it is `{text}`; set it to 1, or to options such as `nan,steps=1000`");
            Error::argument("ANYGPU_CHECK", reason)
        })
    }
}
