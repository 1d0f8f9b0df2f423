//! What the examples share: the choice of device, logging, the exit status, and reading settings.

use std::{path::Path, process::ExitCode};

use anygpu::{Device, Selector};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(clap::Args)]
pub struct Adapter {
    /// The device to prefer: auto, gpu, discrete, integrated, cpu, wgpu, vulkan, metal, dx12, gl,
    /// cuda or opencl, any of those with an index (cuda:1), or name:TEXT
    #[arg(long, default_value = "auto", value_name = "SELECTOR", global = true)]
    adapter: Selector,
    /// Fail, rather than use another device
    #[arg(long, global = true)]
    strict: bool,
}

/// Shows warnings, or what `RUST_LOG` asks for.
pub fn logger() -> env_logger::Builder {
    let mut builder = env_logger::Builder::new();
    builder.parse_filters("off,anygpu=warn").parse_default_env().format_target(false);
    builder
}

impl Adapter {
    /// Runs an example on the chosen device, with warnings shown.
    pub fn run(&self, example: impl FnOnce(&Device) -> Outcome) -> ExitCode {
        // An example may have set a logger of its own.
        logger().try_init().ok();
        let selector = self.adapter.clone();
        let device =
            if self.strict { Device::require(selector) } else { Ok(Device::prefer(selector)) };
        match device.map_err(Into::into).and_then(|device| example(&device)) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            }
        }
    }
}

#[allow(dead_code, reason = "not every example reads any")]
pub fn read_text(path: &Path) -> Outcome<String> {
    let bytes = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

#[allow(dead_code, reason = "not every example reads any")]
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Outcome<T> {
    Ok(serde_json::from_str(&read_text(path)?)
        .map_err(|error| format!("{}: {error}", path.display()))?)
}
