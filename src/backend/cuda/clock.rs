//! Times launches, by an event on each side.

use std::{ops::Range, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    api::{Opaque, call},
    context::{Context, Resource},
};
use crate::backend::gpu::driver::DriverResult;

pub(super) struct Clock {
    context: Arc<Context>,
    state: Mutex<State>,
}

struct State {
    /// The first is the last of the batch before, which the others are measured from.
    events: Vec<Opaque>,
    recorded: usize,
    origin: Duration,
}

impl Clock {
    pub fn new(context: Arc<Context>) -> Self {
        // A time of zero would mean that there is none.
        let state = State { events: Vec::new(), recorded: 0, origin: Duration::from_secs(1) };
        Self { context, state: Mutex::new(state) }
    }

    pub fn around(
        &self,
        is_timed: bool,
        launch: impl FnOnce() -> DriverResult<()>,
    ) -> DriverResult<()> {
        if !is_timed {
            return launch();
        }
        let state = &mut *self.state.lock();
        let start = state.recorded.max(1);
        (state.recorded..=start).try_for_each(|number| self.record(state, number))?;
        launch()?;
        self.record(state, start + 1).map(|()| state.recorded = start + 2)
    }

    fn record(&self, state: &mut State, number: usize) -> DriverResult<()> {
        // SAFETY: the event and the stream are of this context.
        self.context.current(|cuda| unsafe {
            if number == state.events.len() {
                let mut event = Opaque::default();
                call!(cuda, cuEventCreate(&mut event, 0))?;
                state.events.push(event);
            }
            call!(cuda, cuEventRecord(state.events[number], self.context.stream))
        })
    }

    pub fn take_times(&self) -> DriverResult<Vec<Range<Duration>>> {
        let state = &mut *self.state.lock();
        self.context.sync()?;
        // A difference is an f32, so only one of neighbours is exact enough.
        let mut times = Vec::new();
        for pair in state.events[..state.recorded].windows(2) {
            let mut milliseconds = 0.0;
            // SAFETY: both events have passed.
            self.context.current(|cuda| unsafe {
                call!(cuda, cuEventElapsedTime(&mut milliseconds, pair[0], pair[1]))
            })?;
            state.origin += Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default();
            times.push(state.origin);
        }
        if let Some(last) = state.recorded.checked_sub(1) {
            state.events.swap(0, last);
            state.recorded = 1;
        }
        Ok(times.as_chunks().0.iter().map(|&[start, end]| start..end).collect())
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        for &event in &self.state.get_mut().events {
            self.context.retire(Resource::Event(event));
        }
    }
}
