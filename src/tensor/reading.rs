//! Reads that do not block.

use std::{
    marker::PhantomData,
    pin::Pin,
    sync::{LazyLock, mpsc},
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::Tensor;
use crate::{
    Device, Element, Error, Result,
    backend::{Download, Part},
};

/// How soon a task that awaits a read asks again.
const INTERVAL: Duration = Duration::from_micros(250);

/// A tensor's values on their way to the host, from [`Tensor::to_vec_async`]. Ask with
/// [`try_take`](Self::try_take), or await it under any executor.
#[must_use = "the values are lost unless they are taken"]
pub struct Reading<T> {
    /// `None` once it has ended.
    download: Option<Download>,
    device: Device,
    element: PhantomData<fn() -> T>,
}

impl Tensor {
    /// As [`to_vec`](Self::to_vec), but it only starts the read. That gives the values as they are now,
    /// whatever is written to the tensor later.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let mut reading = Tensor::from_slice(&[1f32, 2.], &[2], &device)?.to_vec_async::<f32>()?;
    /// let values = loop {
    ///     // A frame would be drawn here.
    ///     if let Some(values) = reading.try_take()? { break values; }
    /// };
    /// assert_eq!(values, [1., 2.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn to_vec_async<T: Element>(&self) -> Result<Reading<T>> {
        self.check_element::<T>("to_vec_async")?;
        let dense = self.detach().contiguous()?.stored()?;
        let part =
            Part { storage: &dense.storage, range: dense.layout.as_range().unwrap_or_default() };
        Ok(Reading {
            download: Some(self.device().engine().start_download(part)?),
            device: self.device().clone(),
            element: PhantomData,
        })
    }
}

impl<T: Element> Reading<T> {
    /// The values, if they have arrived. It never waits. Once it has given them or an error, it has ended.
    pub fn try_take(&mut self) -> Result<Option<Vec<T>>> {
        let ended = || Error::argument("to_vec_async", "this read has ended; start another");
        let outcome = self.device.engine().poll_download(self.download.as_mut().ok_or_else(ended)?);
        self.download.take_if(|_| !matches!(outcome, Ok(None)));
        Ok(outcome?.map(|values| values.into_vec()))
    }

    /// Blocks until the values have arrived.
    pub fn wait(self) -> Result<Vec<T>> {
        pollster::block_on(self)
    }
}

impl<T: Element> Future for Reading<T> {
    type Output = Result<Vec<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().try_take().transpose().map_or_else(
            || {
                wake_soon(context.waker());
                Poll::Pending
            },
            Poll::Ready,
        )
    }
}

impl<T> std::fmt::Debug for Reading<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Reading(from {})", self.device.info())
    }
}

/// Not every driver can call back, and no executor's timer is known. So one thread is the timer.
fn wake_soon(waker: &Waker) {
    static TIMER: LazyLock<mpsc::Sender<Waker>> = LazyLock::new(|| {
        let (sender, wakers) = mpsc::channel::<Waker>();
        let tick = move || {
            while let Ok(first) = wakers.recv() {
                std::thread::sleep(INTERVAL);
                let due: Vec<_> = [first].into_iter().chain(wakers.try_iter()).collect();
                due.into_iter().for_each(Waker::wake);
            }
        };
        drop(std::thread::Builder::new().name("anygpu-timer".into()).spawn(tick));
        sender
    });
    // With no thread to be had, the task asks again at once.
    if let Err(mpsc::SendError(waker)) = TIMER.send(waker.clone()) {
        waker.wake();
    }
}
