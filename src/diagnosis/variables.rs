//! Judges the environment variables that hide devices.

use super::{
    Case, Diagnosis, FindingKind as Kind, Vendor,
    facts::{NamedManifest, PciCard},
    problem,
};
use crate::{Api, DeviceKind};

fn unset(name: &str) -> Vec<String> {
    vec![if cfg!(windows) { format!("Remove-Item Env:{name}") } else { format!("unset {name}") }]
}

impl Case<'_> {
    /// These are wrong whatever the bus shows, and sandboxes and WSL show nothing there.
    pub(super) fn named_manifests(&self) -> impl Iterator<Item = Diagnosis> {
        self.facts.named_manifests.iter().filter_map(|NamedManifest { variable, path, found }| {
            let fault = match found {
                Some(manifest) if manifest.library_exists => return None,
                Some(manifest) => format!("whose library {} is missing", manifest.library),
                None => "which is no Vulkan manifest".into(),
            };
            let summary = format!("{variable} names {path}, {fault}");
            let advice =
                "Correct the variable, or remove it to use the drivers that are installed.";
            // A path that leads nowhere is a usual way to switch Vulkan off.
            let is_harmless = found.is_none() || self.gpus().next().is_some();
            let diagnosis = problem(Kind::BrokenVulkanManifest, summary, advice, unset(variable));
            Some(diagnosis.note_if(is_harmless).hiding(DeviceKind::Other).about(Api::Vulkan))
        })
    }

    /// The variables that are set, and could hide this card, or with `None` any that there is.
    pub(super) fn variables(&self, card: Option<&PciCard>) -> Vec<Diagnosis> {
        let could_be = |vendor| {
            card.map_or_else(
                || self.facts.cards.iter().any(|card| card.vendor == vendor),
                |card| card.vendor == vendor,
            )
        };
        let nvidia = could_be(Vendor::Nvidia);
        let mesa = could_be(Vendor::Amd) || could_be(Vendor::Intel);
        let any = nvidia || mesa || self.gpus().next().is_some();
        // Mesa only reorders devices, unless the value ends in `!`.
        let is_exclusive =
            |name| any && self.variable(name).is_some_and(|value| value.ends_with('!'));
        let known = [
            (
                "CUDA_VISIBLE_DEVICES",
                Some(Api::Cuda),
                "limits the cards that CUDA sees",
                nvidia || (card.is_none() && self.facts.cards.is_empty() && any),
            ),
            ("VK_DRIVER_FILES", Some(Api::Vulkan), "replaces the list of Vulkan drivers", any),
            ("VK_ICD_FILENAMES", Some(Api::Vulkan), "replaces the list of Vulkan drivers", any),
            ("VK_LOADER_DRIVERS_SELECT", Some(Api::Vulkan), "filters the Vulkan drivers", any),
            ("VK_LOADER_DRIVERS_DISABLE", Some(Api::Vulkan), "filters the Vulkan drivers", any),
            ("OCL_ICD_VENDORS", Some(Api::OpenCl), "replaces the list of OpenCL drivers", any),
            (
                "MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE",
                Some(Api::Vulkan),
                "makes Mesa offer only one GPU",
                any,
            ),
            ("WGPU_BACKEND", None, "limits the APIs that wgpu tries", any),
            (
                "DRI_PRIME",
                Some(Api::Vulkan),
                "makes Mesa offer only one GPU",
                is_exclusive("DRI_PRIME"),
            ),
            (
                "MESA_VK_DEVICE_SELECT",
                Some(Api::Vulkan),
                "makes Mesa offer only one GPU",
                is_exclusive("MESA_VK_DEVICE_SELECT"),
            ),
        ];
        let diagnoses = known.into_iter().filter(|(.., matters)| *matters).filter_map(
            |(name, api, effect, _)| {
                let summary = format!("{name}={} {effect}", self.variable(name)?);
                Some(Diagnosis {
                    api,
                    ..problem(
                        Kind::HiddenByVariable,
                        summary,
                        "Unless that is meant, remove the variable.",
                        unset(name),
                    )
                })
            },
        );
        diagnoses.collect()
    }
}
