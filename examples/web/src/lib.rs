//! The page's work. `site/worker.js` calls it, off the page's own thread.

mod benchmark;
mod model;
mod playground;

use anygpu::Device;
use wasm_bindgen::prelude::*;

/// Its errors reach JavaScript as exceptions, with their messages.
type Result<T> = std::result::Result<T, JsError>;

/// An opened device.
#[wasm_bindgen]
pub struct Target(Device);

#[wasm_bindgen]
impl Target {
    /// The best match for a selector, or else the best device there is.
    pub async fn prefer(selector: &str) -> Result<Target> {
        Ok(Self(Device::prefer_async(selector.parse()?).await))
    }

    pub async fn require(selector: &str) -> Result<Target> {
        Ok(Self(Device::require_async(selector.parse()?).await?))
    }

    pub fn name(&self) -> String {
        self.0.info().to_string()
    }

    pub fn reason(&self) -> String {
        self.0.selection().to_string()
    }
}
