//! Reads that do not block.

use std::{
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use super::Tensor;
use crate::{
    Device, Element, Error, Result,
    backend::{Download, ReadAhead},
};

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
        let source = self.to_source()?;
        Ok(Reading {
            download: Some(self.device().engine().start_download(source, ReadAhead::All)?),
            device: self.device().clone(),
            element: PhantomData,
        })
    }
}

impl<T: Element> Reading<T> {
    /// The values, if they have arrived. It never waits. Once it has given them or an error, it has ended.
    pub fn try_take(&mut self) -> Result<Option<Vec<T>>> {
        self.poll_with(None)
    }

    /// Blocks until the values have arrived.
    pub fn wait(self) -> Result<Vec<T>> {
        let download = self.download.ok_or_else(ended)?;
        Ok(self.device.engine().wait_for_download(download)?.into_vec())
    }

    fn poll_with(&mut self, waker: Option<&Waker>) -> Result<Option<Vec<T>>> {
        let mut download = self.download.take().ok_or_else(ended)?;
        let values = self.device.engine().poll_download(&mut download, waker)?;
        if values.is_none() {
            self.download = Some(download);
        }
        Ok(values.map(|values| values.into_vec()))
    }
}

fn ended() -> Error {
    Error::argument("to_vec_async", "this read has ended; start another")
}

impl<T: Element> Future for Reading<T> {
    type Output = Result<Vec<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = self.get_mut().poll_with(Some(context.waker()));
        outcome.transpose().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> std::fmt::Debug for Reading<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Reading(from {})", self.device.info())
    }
}
