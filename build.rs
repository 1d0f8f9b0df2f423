//! Names three conditions for `cfg`. A browser has no CUDA or OpenCL, whatever the features.

use std::env;

fn main() {
    let is_web = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32");
    let has = |feature: &str| !is_web && env::var_os(format!("CARGO_FEATURE_{feature}")).is_some();
    for (name, holds) in [("web", is_web), ("cuda", has("CUDA")), ("opencl", has("OPENCL"))] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
}
