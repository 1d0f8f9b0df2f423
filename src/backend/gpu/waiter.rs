//! Wakes the tasks that await a device's reads.
//!
//! wgpu calls back only while some thread waits for it, and a task may be under any executor. So each
//! device that is awaited has a thread, which blocks in the driver on the tasks' behalf.

use std::{collections::VecDeque, sync::Arc, task::Waker, time::Duration};

use parking_lot::{Condvar, Mutex};

use super::driver::Handle;
use crate::platform::threads;

/// The thread ends once nothing has been awaited for this long.
const IDLE: Duration = Duration::from_secs(1);

/// What blocks until a read has ended, well or badly.
pub(super) trait Block: Send + Sync + 'static {
    fn block_on(&self, read: &Handle);
}

#[derive(Clone, Default)]
pub(super) struct Waiter(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    /// A request stays here until its read has ended.
    requests: VecDeque<Request>,
    has_thread: bool,
}

struct Request {
    read: Arc<Handle>,
    waker: Waker,
    device: Arc<dyn Block>,
}

impl Waiter {
    pub fn wake_after(&self, device: &Arc<impl Block>, read: &Arc<Handle>, waker: &Waker) {
        let mut state = self.0.state.lock();
        if let Some(known) = state.requests.iter_mut().find(|known| Arc::ptr_eq(&known.read, read))
        {
            return known.waker.clone_from(waker);
        }
        if !state.has_thread {
            let waiter = self.clone();
            state.has_thread = threads::spawn("anygpu-waiter", move || waiter.serve()).is_ok();
        }
        if !state.has_thread {
            // With no thread to be had, the task asks again at once.
            drop(state);
            return waker.wake_by_ref();
        }
        state.requests.push_back(Request {
            read: read.clone(),
            waker: waker.clone(),
            device: device.clone(),
        });
        self.0.has_work.notify_one();
    }

    fn serve(&self) {
        loop {
            let mut state = self.0.state.lock();
            self.0.has_work.wait_while_for(&mut state, |state| state.requests.is_empty(), IDLE);
            let Some(request) = state.requests.front() else {
                state.has_thread = false;
                return;
            };
            let device = request.device.clone();
            let read = request.read.clone();
            drop(state);
            device.block_on(&read);
            let ended = self.0.state.lock().requests.pop_front();
            if let Some(request) = ended {
                request.waker.wake();
            }
        }
    }
}
