//! Whether a device is hardware. Drivers on the CPU claim to be GPUs, or claim nothing.

use crate::DeviceKind;

const SOFTWARE: [&str; 9] = [
    "llvmpipe",
    "lavapipe",
    "softpipe",
    "swr",
    "swiftshader",
    "offscreen",
    "software",
    "emulation",
    "basic render",
];

/// Makers and their GPUs, as they stand in the names that Mesa and layered drivers give.
const HARDWARE: [&str; 20] = [
    "nvidia",
    "geforce",
    "quadro",
    "tesla",
    "nv",
    "amd",
    "radeon",
    "intel",
    "apple",
    "mali",
    "adreno",
    "fd",
    "powervr",
    "v3d",
    "videocore",
    "vivante",
    "virgl",
    "venus",
    "svga3d",
    "tegra",
];

/// What to make of a driver's word. `has_maker` says that its vendor's id is a chip maker's.
pub(super) fn kind(claimed: DeviceKind, name: &str, has_maker: bool) -> DeviceKind {
    let name = name.to_lowercase();
    // A word may go on with a model's number, as in `NV134`.
    let has = |word: &&str| {
        name.match_indices(word).any(|(at, _)| {
            !name[..at].ends_with(char::is_alphabetic)
                && !name[at + word.len()..].starts_with(char::is_alphabetic)
        })
    };
    let has_status = claimed != DeviceKind::Other || has_maker || HARDWARE.iter().any(has);
    if has_status && !SOFTWARE.iter().any(has) { claimed } else { DeviceKind::Software }
}

#[cfg(test)]
mod tests {
    use super::{DeviceKind::*, kind};

    #[test]
    fn a_device_is_hardware_only_on_evidence() {
        for (claimed, name, has_maker, expected) in [
            (Other, "softpipe", false, Software),
            (Other, "Some New Rasteriser", false, Software),
            (Other, "virgl (LLVMPIPE (LLVM 15.0.7, 256 bits))", false, Software),
            (Other, "D3D12 (Microsoft Basic Render Driver)", false, Software),
            (Other, "Intel(R) FPGA Emulation Device", true, Software),
            (Discrete, "zink (llvmpipe)", true, Software),
            (Other, "NV134", false, Other),
            (Other, "D3D12 (NVIDIA GeForce RTX 4070)", false, Other),
            (Other, "Mali-G52 r1 (Panfrost)", false, Other),
            (Other, "GRID V100-4Q/PCIe/SSE2", true, Other),
            (Discrete, "MTT S80", false, Discrete),
        ] {
            assert_eq!(kind(claimed, name, has_maker), expected, "{name}");
        }
    }
}
