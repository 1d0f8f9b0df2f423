//! The library's behaviour that is the same on every device, tried on the CPU.

mod checker;
mod checkpoints;
mod costs;
mod errors;
mod files;
mod group;
mod host_memory;
mod kernel_refusals;
mod kernel_sources;
mod layers;
mod loading;
mod optimisers;
mod released;
mod uniforms;
mod weights;

/// The message of a call that must fail, which must contain each of `parts`.
#[track_caller]
fn assert_refused<T>(result: anygpu::Result<T>, parts: &[&str]) {
    let message =
        result.err().unwrap_or_else(|| panic!("expected an error with {parts:?}")).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}
