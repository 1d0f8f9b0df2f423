//! Whether a driver's own subgroups can serve WGSL's.

use opencl3::device::{Device, get_device_data};

use crate::{DeviceKind, SubgroupSizes};

/// From `cl_intel_required_subgroup_size`.
const DEVICE_SUB_GROUP_SIZES_INTEL: u32 = 0x4108;

#[derive(Clone, Copy)]
pub(super) struct Shuffles {
    /// The version of OpenCL C that has them.
    pub language: &'static str,
    pub sizes: SubgroupSizes,
}

impl Shuffles {
    /// A CPU's driver may make a whole workgroup one subgroup, which is more than WGSL allows.
    pub fn of(device: &Device, kind: DeviceKind) -> Option<Self> {
        let extensions = device.extensions().ok().filter(|_| kind.is_gpu())?;
        let has = |name| extensions.split_whitespace().any(|own| own == name);
        let language = match device.version().ok()? {
            _ if has("cl_intel_subgroups") => "1.2",
            _ if !has("cl_khr_subgroup_shuffle") => return None,
            version if version.starts_with("OpenCL 2") => "2.0",
            _ => "3.0",
        };
        let listed = has("cl_intel_required_subgroup_size")
            .then(|| get_device_data(device.id(), DEVICE_SUB_GROUP_SIZES_INTEL).ok());
        let listed: Vec<usize> =
            bytemuck::pod_collect_to_vec(&listed.flatten().unwrap_or_default());
        let sizes = listed.iter().map(|&size| size.clamp(4, 128) as u32);
        Some(Self {
            language,
            sizes: SubgroupSizes {
                min: sizes.clone().min().unwrap_or(4),
                max: sizes.max().unwrap_or(128),
            },
        })
    }
}
