//! Bad input gets one message, with the values and the way out.

use anygpu::{DType, Device, Tensor};

use crate::assert_refused;

fn ones(shape: &[usize]) -> Tensor {
    Tensor::ones(shape, DType::F32, &Device::cpu()).unwrap()
}

#[test]
fn wrong_shapes() {
    let x = ones(&[2, 3]);
    assert_refused(
        Tensor::from_vec(vec![1f32; 5], &[2, 3], &Device::cpu()),
        &["[2, 3]", "6 elements", "5 values"],
    );
    assert_refused(
        x.matmul(&x),
        &["matmul", "[2, 3] and [2, 3]", "3 columns", "2 rows", "transpose"],
    );
    assert_refused(ones(&[2, 1, 1]).matmul(&ones(&[3, 1, 1])), &["batch axes [2] and [3]"]);
    assert_refused(x.matmul(&ones(&[])), &["at least one axis"]);
    assert_refused(x.try_add(ones(&[2])), &["add", "[2, 3] and [2]", "expand_dims"]);
    assert_refused(x.reshape(&[4]), &["6 and 4 elements"]);
    assert_refused(x.permute(&[0, -2]), &["[0, -2]", "twice"]);
    assert_refused(x.permute(&[0]), &["[0]", "2 axes"]);
    assert_refused(x.slice(1, 2..=usize::MAX), &["0..3"]);
    assert_refused(x.sum(&[isize::MIN]), &["-2 to 1"]);
    assert_refused(x.broadcast_to(&[3]), &["[2, 3] and [3]"]);
    assert_refused(ones(&[1; 64]).expand_dims(0), &["64 axes"]);
    assert!(ones(&[2; 28]).to_string().len() < 5000);
    assert_refused(x.squeeze(0), &["size 2"]);
    assert_refused(x.item::<f32>(), &["6 elements"]);
    assert_refused(Tensor::concatenate(&[&x, &x.t()], 0), &["[2, 3] and [3, 2]"]);
    assert_refused(Tensor::stack(&[] as &[Tensor], 0), &["at least one"]);
}

#[test]
fn wrong_weights() {
    let (x, row) = (ones(&[2, 3]), ones(&[3]));
    assert_refused(x.linear(&ones(&[3, 4]), None), &["linear", "[3, 4]", "[outputs, 3]", ".t()"]);
    assert_refused(x.linear(&ones(&[4, 3]), Some(&row)), &["linear", "bias", "shape [4]"]);
    assert_refused(x.linear(&x.cast(DType::F16), None), &["linear", "f32 and f16"]);
    assert_refused(x.layer_norm_affine(&row, &x, 0.0), &["layer_norm_affine", "bias", "shape [3]"]);
    assert_refused(x.rms_norm(&ones(&[2]), 0.0), &["rms_norm", "gain", "shape [3]"]);
    assert_refused(ones(&[]).rms_norm(&row, 0.0), &["rms_norm", "out of range"]);
}

#[test]
fn wrong_dtypes() {
    let (x, whole) = (ones(&[2]), ones(&[2]).cast(DType::I32));
    assert_refused(x.try_mul(&whole), &["f32 and i32", "cast"]);
    assert_refused(x.to_vec::<f64>(), &["f32", "cast(DType::F64)"]);
    assert_refused(whole.try_exp(), &["exp", "i32", "cast"]);
    assert_refused(whole.mean_all(), &["mean", "cast"]);
    assert_refused(x.less(2).try_neg(), &["bool", "cast"]);
    assert_refused(x.try_select(&x, 0), &["bool"]);
    assert_refused(x.take(&x, 0), &["integers"]);
}

#[test]
fn operands_on_different_devices() {
    let (x, cpu) = (ones(&[2, 2]), Device::cpu());
    let y = x.to(&cpu.with_limits(cpu.info().limits).unwrap()).unwrap();
    for result in [
        x.try_add(&y),
        x.matmul(&y),
        Tensor::concatenate(&[&x, &y], 0),
        x.less(1).try_select(&y, 0),
    ] {
        assert_refused(result, &[&cpu.info().name, "separately opened", ".to(&device)"]);
    }
}

#[test]
fn operators_panic_at_the_callers_line() {
    thread_local!(static PLACE: std::cell::RefCell<String> = const { std::cell::RefCell::new(String::new()) });
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PLACE.set(panic.to_string());
        usual(panic);
    }));
    let calls: [fn() -> Tensor; 3] = [
        || ones(&[2]) + ones(&[3]),
        || ones(&[2]).maximum(ones(&[3])),
        || {
            let mut x = ones(&[2]);
            x *= ones(&[3, 2]);
            x
        },
    ];
    for call in calls {
        assert!(std::panic::catch_unwind(call).is_err());
        let message = PLACE.take();
        assert!(message.contains(file!()) && message.contains("[2] and [3"), "{message}");
    }
}

#[test]
fn a_library_makes_its_own() {
    let error = anygpu::Error::shapes("rope", &[2], &[3], "make them equal");
    assert!(matches!(&error, anygpu::Error::ShapeMismatch { op: "rope", lhs, .. } if lhs == &[2]));
    assert_refused(Err::<(), _>(error), &["rope", "[2] and [3]", "make them equal"]);
}

#[test]
fn devices_are_keys() {
    let (cpu, other) =
        (Device::cpu(), Device::cpu().with_limits(Device::cpu().info().limits).unwrap());
    #[expect(clippy::mutable_key_type, reason = "a device's hash is its identity")]
    let distinct = std::collections::HashSet::from([cpu, Device::cpu(), other.clone(), other]);
    assert_eq!(distinct.len(), 2);
    assert_eq!(Device::default(), Device::auto());
}
