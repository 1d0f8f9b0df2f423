//! No bytes may make loading an ONNX model panic, hang, or allocate far more than it was given.

#![no_main]

use anygpu::{Device, onnx::Model};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let device = Device::cpu();
    // A sparse tensor may be of any size.
    device.set_memory_limit(Some(256 << 20)).unwrap();
    drop(Model::from_bytes(bytes, &device));
});
