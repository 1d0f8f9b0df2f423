//! What the examples share: the choice of device, logging, the exit status, and reading settings.

use std::{path::Path, process::ExitCode};

use anygpu::{Device, Group, Selector};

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

#[allow(dead_code, reason = "each example runs in one of the two ways")]
impl Adapter {
    /// Runs an example on the chosen device, with warnings shown.
    pub fn run(&self, example: impl FnOnce(&Device) -> Outcome) -> ExitCode {
        // An example may have set a logger of its own.
        logger().try_init().ok();
        exit_code(self.choose(Device::require, Device::prefer).and_then(|device| example(&device)))
    }

    /// The same, for an example that `mpirun` may start.
    pub fn run_in_group(&self, example: impl FnOnce(&Group, &Device) -> Outcome) -> ExitCode {
        logger().try_init().ok();
        let group = match Group::join() {
            Ok(group) => group,
            Err(error) => return exit_code(Err(error.into())),
        };
        let device =
            self.choose(|selector| group.require(selector), |selector| group.prefer(selector));
        exit_code(device.and_then(|device| {
            // In one write, since the ranks share a terminal.
            let line = format!("{group}, device: {device}\n");
            eprint!("{line}");
            example(&group, &device)
        }))
    }

    fn choose(
        &self,
        require: impl FnOnce(Selector) -> anygpu::Result<Device>,
        prefer: impl FnOnce(Selector) -> Device,
    ) -> Outcome<Device> {
        let selector = self.adapter.clone();
        Ok(if self.strict { require(selector)? } else { prefer(selector) })
    }
}

fn exit_code(outcome: Outcome) -> ExitCode {
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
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
