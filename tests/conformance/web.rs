//! The table in a browser, which `tests/browser` drives, and the cases that are only for one.

#![expect(deprecated, reason = "wasm-bindgen marks promise integration as experimental")]

use anygpu::{
    DType, Device, Error, FileFormat, Kernel, Result, Selector, Tensor, TensorFile, internals,
    onnx::Model, optim::Adam, value_and_grad,
};
use wasm_bindgen::prelude::*;

use crate::{
    Reach, Tag, all_cases,
    reach::tight,
    reference::{assert_refused, vector},
};

#[wasm_bindgen]
extern "C" {
    /// Returns in a later turn of the event loop.
    #[wasm_bindgen(suspending, js_name = nextTask)]
    fn next_task();

    #[wasm_bindgen(js_name = reportPanic)]
    fn report_panic(message: &str);

    /// Has the page lose the device, or spoil the next shader or buffer.
    #[wasm_bindgen(js_name = causeFault)]
    fn cause_fault(kind: &str);
}

#[wasm_bindgen(start)]
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| report_panic(&panic.to_string())));
}

/// With `only_families`, those that between them use every family of kernels.
#[wasm_bindgen]
pub fn list_cases(only_families: bool) -> Vec<String> {
    let is_wanted = |case: &crate::Case| match only_families {
        true => case.reach == Reach::Driver && case.tag != Some(Tag::Large),
        false => !matches!(case.tag, Some(Tag::Large | Tag::GpuOnly)),
    };
    all_cases().into_iter().filter(is_wanted).map(|case| case.name).collect()
}

#[wasm_bindgen]
pub async fn open(selector: &str) -> Result<String, JsError> {
    Ok(Device::require_async(selector.parse()?).await?.to_string())
}

/// The table's reads block, so the module is suspended for them. The route is open already.
#[wasm_bindgen(jspi)]
pub fn run_case(selector: &str, name: &str) -> Result<(), JsError> {
    internals::wait_by_suspending(|| next_task());
    let device = Device::require(selector.parse()?)?;
    let cases = all_cases();
    let case = cases.iter().find(|case| case.name == name).ok_or(JsError::new("no such case"))?;
    (case.run)(&device)?;
    if case.tag == Some(Tag::Split) && selector != "cpu" {
        (case.run)(&tight(&device))?;
    }
    Ok(())
}

/// Runs an ONNX file on the inputs in a `.npz` file, and gives its outputs in another.
#[wasm_bindgen(jspi)]
pub fn run_model(selector: &str, model: &[u8], inputs: Vec<u8>) -> Result<Vec<u8>, JsError> {
    internals::wait_by_suspending(|| next_task());
    let device = Device::require(selector.parse()?)?;
    let outputs = Model::from_bytes(model, &device)?.run(anygpu::load_bytes(inputs, &device)?)?;
    Ok(anygpu::save_bytes(FileFormat::Npz, outputs)?)
}

/// These run in a page of their own, where nothing is suspended.
#[wasm_bindgen]
pub async fn run_web_case(name: &str) -> Result<(), JsError> {
    Ok(match name {
        "blocking_calls" => blocking_calls().await,
        "large_products" => large_products().await,
        "training_and_files" => training_and_files().await,
        "deep_sources" => deep_sources().await,
        "faults" => faults().await,
        _ => panic!("there is no case {name}"),
    }?)
}

async fn gpu() -> Result<Device> {
    Device::require_async(Selector::WebGpu).await
}

async fn blocking_calls() -> Result<()> {
    assert_refused(Device::require(Selector::WebGpu), &["require_async"]);
    assert!(Device::auto().selection().reason.contains("auto_async"));
    let device = gpu().await?;
    assert_eq!(Device::require(Selector::WebGpu)?, device);

    let x = vector(&[1f32, 0., 3.], &device) * 2;
    let cpu = Device::cpu();
    assert_refused(x.to_vec::<f32>(), &["`to_vec_async`"]);
    assert_refused(x.sum_all()?.item::<f32>(), &["`item_async`"]);
    assert_refused(x.to(&cpu), &["`to_async`"]);
    assert_refused(x.nonzero(), &["`to_async`", "CPU"]);
    let positions = vector(&[0, 1], &device) + 1;
    let written = x.clone().assign_index(&[(&positions).into()], &vector(&[5f32], &device));
    assert_refused(written, &["allow; move the operands"]);
    assert_refused(device.sync(), &["`sync_async`"]);
    assert_refused(device.profile(|| x.cumsum(0)), &["a browser does not allow"]);
    assert_refused(anygpu::save_bytes(FileFormat::Npy, [("x", &x)]), &["`save_bytes_async`"]);
    assert_refused(x.save_npy("x.npy"), &["x.npy"]);
    assert!(x.to_string().contains("to_vec_async"));

    // More checks than are kept for a sync.
    let indices = vector(&[-1, 3], &device);
    for _ in 0..1100 {
        x.take(&indices.slice(0, ..1)?, 0)?;
    }
    x.take(&indices, 0)?;
    assert_refused(device.sync_async().await, &["index 3"]);
    device.sync_async().await?;
    assert_eq!(x.to_async(&cpu).await?.to_vec::<f32>()?, [2., 0., 6.]);
    Ok(())
}

/// Their multiplications are more than a shape may have, and in the first more than a `usize` counts.
async fn large_products() -> Result<()> {
    for (device, size, dtype) in [
        (Device::cpu(), 1700, DType::F32),
        (Device::cpu(), 646, DType::I32),
        (gpu().await?, 646, DType::F32),
    ] {
        let rows = Tensor::arange(0..size as i64, dtype, &device)?.expand_dims(1)?;
        let a = rows.broadcast_to(&[size, size])?.copy()?;
        let product = a.matmul(&a.ones_like())?;
        assert!(product.equal(rows * size as i32).all_all()?.item_async::<bool>().await?);
    }
    assert_refused(Tensor::zeros(&[1 << 16, 1 << 16], DType::U8, &Device::cpu()), &["limit"]);
    Ok(())
}

async fn training_and_files() -> Result<()> {
    let device = gpu().await?;
    let mut logits = Tensor::zeros(&[1, 2], DType::F32, &device)?;
    let labels = vector(&[2], &device) - 1;
    let mut adam = Adam::new(0.5);
    for _ in 0..2 {
        let (_, gradient) = value_and_grad(&logits, |x| x.cross_entropy(&labels))?;
        adam.step(&mut logits, &gradient)?;
    }
    device.sync_async().await?;
    let bytes =
        anygpu::save_bytes_async(FileFormat::Safetensors, adam.checkpoint(&logits)?).await?;

    let mut restored = logits.zeros_like();
    let mut adam = Adam::new(0.5);
    adam.load_checkpoint_from(&mut TensorFile::from_bytes(bytes)?, &mut restored)?;
    let found = restored.to_vec_async::<f32>()?.await?;
    assert_eq!(found, logits.to_vec_async::<f32>()?.await?);
    assert!(adam.steps() == 2 && (0.9..1.0).contains(&found[1]), "{found:?}");
    Ok(())
}

/// At the limits a source fits the stack, and past them it is refused.
async fn deep_sources() -> Result<()> {
    let source = |nesting: usize, terms: usize| {
        let [open, close] = ["if x[0] > 0 {", "}"].map(|text| text.repeat(nesting));
        let sum = vec!["y"; terms].join("+");
        format!(
            "@group(0) @binding(0) var<storage, read_write> x: array<i32>;
            @compute @workgroup_size(1) fn main() {{ let y = x[0]; {open} x[0] = {sum}; {close} }}"
        )
    };
    for device in [Device::cpu(), gpu().await?] {
        let mut x = vector(&[1], &device);
        Kernel::new(&source(44, 195))?.launch().write("x", &mut x).elements(1)?;
        assert_eq!(x.item_async::<i32>().await?, 195);
    }
    assert_refused(Kernel::new(&source(100, 1)), &["48"]);
    assert_refused(Kernel::new(&source(1, 3000)), &["200 operators"]);
    Ok(())
}

async fn faults() -> Result<()> {
    for (len, (fault, cause)) in (1000..).step_by(1000).zip([
        ("shader", "an earlier call failed"),
        ("memory", "out of memory"),
        ("loss", "was lost"),
    ]) {
        let device = gpu().await?;
        cause_fault(fault);
        let work = async {
            Tensor::ones(&[len], DType::F32, &device)?.cumsum(0)?.to_vec_async::<f32>()?.await
        };
        let outcome = work.await;
        assert!(matches!(outcome, Err(Error::DeviceLost { .. })), "{fault}: {outcome:?}");
        assert_refused(outcome, &[cause]);
    }
    let device = gpu().await?;
    let limit = device.info().limits.max_buffer_bytes as usize;
    assert!(Tensor::ones(&[limit / 16 + 1], DType::C128, &device).is_err());
    assert_eq!(Tensor::ones(&[3], DType::F32, &device)?.sum_all()?.item_async::<f32>().await?, 3.0);
    Ok(())
}
