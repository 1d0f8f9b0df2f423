//! Choosing a device in a program that also runs in a browser.

use super::Device;
use crate::{Result, Selector};

impl Device {
    /// As [`auto`](Self::auto), on every target. A browser's GPU opens only by this call and the two below, and
    /// after that the plain forms find it too.
    ///
    /// ```
    /// # use anygpu::*;
    /// # pollster::block_on(async {
    /// let device = Device::auto_async().await;
    /// let x = Tensor::arange(0..4, DType::F32, &device)?;
    /// assert_eq!(x.sum_all()?.item_async::<f32>().await?, 6.0);
    /// # Ok::<(), Error>(()) }).unwrap();
    /// ```
    pub async fn auto_async() -> Self {
        Self::prefer_async(Selector::Auto).await
    }

    /// As [`prefer`](Self::prefer), on every target.
    pub async fn prefer_async(selector: Selector) -> Self {
        prepare(&selector).await;
        Self::prefer(selector)
    }

    /// As [`require`](Self::require), on every target.
    pub async fn require_async(selector: Selector) -> Result<Self> {
        prepare(&selector).await;
        Self::require(selector)
    }
}

#[cfg(web)]
async fn prepare(selector: &Selector) {
    if *selector != Selector::Cpu {
        super::web::ask().await;
    }
}

#[cfg(not(web))]
async fn prepare(_: &Selector) {}
