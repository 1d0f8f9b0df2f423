//! A browser's WebGPU. It answers only later, so the device is opened ahead of any selection.

use std::sync::{Arc, OnceLock};

use js_sys::Reflect;

use super::{describe, descriptor, driver::WgpuDriver, watch};
use crate::{
    Api,
    backend::{Enumeration, gpu, gpu::driver::Fault},
    shader::{Shader, wgsl},
};

pub(crate) struct Opened {
    pub enumeration: Enumeration,
    /// Why the browser took the device away, once it has.
    pub lost: Arc<OnceLock<String>>,
}

pub(crate) async fn open() -> Result<Opened, String> {
    if !wgpu::util::is_browser_webgpu_supported().await {
        return Err("this browser offers no WebGPU adapter; that takes a recent browser, and a page from HTTPS or localhost".into());
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = instance.request_adapter(&options).await.map_err(|error| error.to_string())?;
    let (device, queue) = (adapter.request_device(&descriptor(&adapter)).await)
        .map_err(|error| format!("the browser's adapter does not open: {error}"))?;
    let lost = Arc::<OnceLock<String>>::default();
    watch(&device, lost.clone());

    let adapter = wgpu::AdapterInfo { name: name(&device), ..adapter.get_info() };
    let info = describe(Api::WebGpu, &adapter, &device.limits(), device.features());
    let loss = lost.clone();
    let route = gpu::route(info, move || {
        if loss.get().is_some() {
            return Err(Fault::Failed(
                "it was lost, and opens again only by `Device::auto_async` and its like".into(),
            ));
        }
        let mut driver = WgpuDriver::new(device.clone(), queue.clone())?;
        driver.lost = loss.clone();
        Ok(driver)
    });
    Ok(Opened { enumeration: Enumeration::of([route]), lost })
}

/// wgpu passes on only the description, which most browsers keep to themselves.
fn name(device: &wgpu::Device) -> String {
    let info =
        device.as_webgpu().and_then(|device| Reflect::get(device, &"adapterInfo".into()).ok());
    let field = |name: &str| Reflect::get(info.as_ref()?, &name.into()).ok()?.as_string();
    let parts = ["vendor", "architecture", "description"].into_iter().filter_map(field);
    let name = Vec::from_iter(parts.filter(|part| !part.is_empty())).join(" ");
    if name.is_empty() { "The browser's GPU".into() } else { name }
}

pub(super) fn source(shader: &Shader) -> Result<String, Fault> {
    wgsl::write(shader).map_err(|error| Fault::Failed(format!("it has no form in WGSL: {error}")))
}
