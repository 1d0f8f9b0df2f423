//! ONNX models from Rust: training, and what a run costs. `tests/python` has the operators and the files.

use anygpu::{
    DType, Device, Parameters, Result, Selector, Tensor, onnx::Model, optim::Adam, value_and_grad,
};

use crate::{
    onnx_text::{Weight, model},
    process::in_child,
};

crate::tests! {
    Nothing: gradients_match_differences, fine_tuning, settings_are_not_trained, values_are_released, threads_share_a_model, no_damage_causes_a_panic;
    Wgpu: a_model_moves_between_devices;
    StandIn: new_shapes_cost_no_waits_and_no_compiles, a_convolution_takes_in_its_batch_norm;
}

fn weight<'a>(name: &'a str, shape: &'a [usize]) -> Weight<'a> {
    let mut rng = fastrand::Rng::with_seed(name.bytes().map(u64::from).sum());
    let value = |_| if name == "variance" { rng.f32() + 0.5 } else { rng.f32() - 0.5 };
    Weight { name, shape, values: (0..shape.iter().product()).map(value).collect() }
}

/// As PyTorch exports it, on `[batch, tokens, 16]`.
fn transformer() -> Vec<u8> {
    let text = "
        mean = ReduceMean x axes=[-1]
        centered = Sub x mean
        squares = Pow centered 2.0
        spread = ReduceMean squares axes=[-1]
        raised = Add spread 1e-5
        root = Sqrt raised
        plain = Div centered root
        normed = Mul plain gain
        product = MatMul normed weight
        all = Add bias product
        shape = Shape all
        batch = Gather shape 0
        batches = Unsqueeze batch [0]
        tokens = Slice shape [1] [2]
        split = Concat batches tokens [2,8] axis=0
        heads = Reshape all split
        q = Transpose heads perm=[0,2,1,3]
        k = Transpose heads perm=[0,2,3,1]
        scores = MatMul q k
        scaled = Div scores 2.83
        count = Squeeze tokens
        places = Range 0 count 1
        slopes = Gather table places
        biased = Add scaled slopes
        shares = Softmax biased
        mixed = MatMul shares q
        back = Transpose mixed perm=[0,2,1,3]
        joined = Reshape back shape
        y = Add joined x";
    model(
        text,
        &[
            weight("gain", &[16]),
            weight("weight", &[16, 16]),
            weight("bias", &[16]),
            weight("table", &[400]),
        ],
    )
}

fn convolution() -> Vec<u8> {
    let text = "
        sums = Conv x filters pads=[1,1,1,1]
        normed = BatchNormalization sums gain bias mean variance
        added = Add normed x
        y = Relu added";
    let [gain, bias, mean, variance] =
        ["gain", "bias", "mean", "variance"].map(|name| weight(name, &[8]));
    model(text, &[weight("filters", &[8, 8, 3, 3]), gain, bias, mean, variance])
}

fn run(model: &Model, x: &Tensor) -> Result<Tensor> {
    Ok(model.run([("x", x)])?["y"].clone())
}

fn gradients_match_differences() {
    let cpu = &Device::cpu();
    let model = Model::from_bytes(&transformer(), cpu).unwrap();
    let x = Tensor::normal(&[2, 5, 16], 0, cpu).unwrap();
    let loss = |model: &Model| run(model, &x)?.square().mean_all();
    let gradients = value_and_grad(&model, loss).unwrap().1.named_tensors();
    assert!(gradients.keys().eq(["bias", "gain", "table", "weight"]));
    for (name, gradient) in gradients {
        let direction = Tensor::normal(gradient.shape(), 1, cpu).unwrap();
        let moved = |step: f32| {
            let model = model.map_tensors(|own, x| {
                Ok(if own == name { x + &direction * step } else { x.clone() })
            });
            loss(&model.unwrap()).unwrap().item::<f32>().unwrap()
        };
        let expected = (moved(0.005) - moved(-0.005)) / 0.01;
        let found: f32 = (gradient * &direction).sum_all().unwrap().item().unwrap();
        assert!(
            expected.abs() > 1e-3 && (found - expected).abs() < 0.02 * expected.abs(),
            "{name}: {found}, {expected}"
        );
    }
}

fn fine_tuning() {
    let cpu = &Device::cpu();
    let mut model = Model::from_bytes(&convolution(), cpu).unwrap();
    model.freeze(|name| name == "gain");
    let (before, x) = (model.clone(), Tensor::normal(&[2, 8, 5, 5], 0, cpu).unwrap());
    let loss = |model: &Model| (run(model, &x)? - x.relu()).square().mean_all();
    let (first, mut adam) = (loss(&model).unwrap(), Adam::new(0.03));
    for _ in 0..60 {
        let (_, gradients) = value_and_grad(&model, loss).unwrap();
        adam.step(&mut model, &gradients).unwrap();
    }
    assert!(loss(&model).unwrap().less(first * 0.1).item::<bool>().unwrap());
    let (old, new) = (before.named_tensors(), model.named_tensors());
    let changed = old.keys().filter(|&name| !old[name].allclose(&new[name], 0.0, 0.0).unwrap());
    assert!(changed.eq(["bias", "filters"]));

    let folder = tempfile::tempdir().unwrap();
    let (path, mut restored) = (folder.path().join("tuned.safetensors"), before);
    model.save_parameters(&path).unwrap();
    restored.load_parameters(&path).unwrap();
    assert!(run(&restored, &x).unwrap().allclose(run(&model, &x).unwrap(), 0.0, 0.0).unwrap());
}

fn settings_are_not_trained() {
    let text = "
        column = Reshape scales [2,1]
        flat = Reshape column [2]
        codes = QuantizeLinear x flat
        rounded = DequantizeLinear codes flat
        exponent = Cast power to=1
        raised = Pow rounded exponent
        row = Unsqueeze gain [0]
        y = Mul raised row";
    let weights = [weight("scales", &[2]), weight("power", &[1]), weight("gain", &[2])];
    let model = Model::from_bytes(&model(text, &weights), &Device::cpu()).unwrap();
    assert!(model.named_tensors().keys().eq(["gain"]));
}

fn values_are_released() {
    let device = Device::cpu().with_limits(Device::cpu().info().limits).unwrap();
    let steps: String = (0..50).map(|step| format!("v{} = Softmax v{step}\n", step + 1)).collect();
    let model = Model::from_bytes(&model(&format!("v0 = Neg x\n{steps}y = Neg v50"), &[]), &device)
        .unwrap();
    device.set_memory_limit(Some(4 << 20)).unwrap();
    let y = run(&model, &Tensor::zeros(&[1024, 256], DType::F32, &device).unwrap()).unwrap();
    assert_eq!(y.at(&[9, 9]).unwrap().item::<f32>().unwrap(), -1.0 / 256.0);
}

fn threads_share_a_model() {
    let cpu = &Device::cpu();
    let [shared, alone] = [(); 2].map(|()| Model::from_bytes(&convolution(), cpu).unwrap());
    let (shared, alone) = (&shared, &alone);
    let results = std::thread::scope(|scope| {
        let x = |seed| Tensor::normal(&[1, 8, 9, 9], seed, cpu).unwrap();
        [0, 1, 2, 3]
            .map(|seed| scope.spawn(move || [run(shared, &x(seed)).unwrap(), x(seed)]))
            .map(|thread| thread.join().unwrap())
    });
    assert!(results.iter().all(|[y, x]| y.allclose(run(alone, x).unwrap(), 0.0, 0.0).unwrap()));
}

fn no_damage_causes_a_panic() {
    let (cpu, mut rng) = (&Device::cpu(), fastrand::Rng::with_seed(1));
    let (whole, x) = (transformer(), Tensor::normal(&[1, 3, 16], 0, cpu).unwrap());
    assert!((0..whole.len()).all(|len| Model::from_bytes(&whole[..len], cpu).is_err()));
    let attempt = |_: &usize| {
        let mut bytes = whole.clone();
        // The nodes and the constants come first.
        bytes[rng.usize(..1200)] ^= 1 << rng.u8(..8);
        Model::from_bytes(&bytes, cpu).and_then(|model| model.run([("x", &x)])).is_ok()
    };
    assert!((1..2000).contains(&(0..2000).filter(attempt).count()));
}

fn a_model_moves_between_devices() {
    let (cpu, gpu) = (&Device::cpu(), &Device::require(Selector::Wgpu).unwrap());
    let (model, x) = (
        Model::from_bytes(&transformer(), cpu).unwrap(),
        Tensor::normal(&[2, 5, 16], 0, cpu).unwrap(),
    );
    let (expected, moved) = (run(&model, &x).unwrap(), model.to_device(gpu).unwrap());
    let message = run(&moved, &x).unwrap_err().to_string();
    assert!(message.contains("the input `x` is on") && message.contains("move it"), "{message}");
    let found = run(&moved, &x.to(gpu).unwrap()).unwrap();
    assert!(
        found.device() == gpu && found.to(cpu).unwrap().allclose(expected, 1e-4, 1e-5).unwrap()
    );
}

const DRY: &[(&str, &str)] = &[("STAND_IN_DRY", "1"), ("ANYGPU_CUBLAS", "off")];

fn new_shapes_cost_no_waits_and_no_compiles() {
    in_child(DRY, 1, || {
        let device = Device::require(Selector::Cuda).unwrap();
        let model = Model::from_bytes(&transformer(), &device).unwrap();
        let after = |batch: usize, tokens: usize| {
            let x =
                Tensor::from_vec(vec![0f32; batch * tokens * 16], &[batch, tokens, 16], &device);
            run(&model, &x.unwrap()).unwrap();
            device.stats()
        };
        let [.., before] = [[1, 7], [1, 20], [2, 20], [1, 100], [2, 100], [3, 101]]
            .map(|[batch, tokens]| after(batch, tokens));
        for tokens in (9..200).step_by(7) {
            let stats = after(1 + tokens % 5, tokens);
            assert_eq!(
                [stats.waits, stats.compiles],
                [before.waits, before.compiles],
                "at {tokens}"
            );
        }
    });
}

fn a_convolution_takes_in_its_batch_norm() {
    in_child(DRY, 1, || {
        let device = Device::require(Selector::Cuda).unwrap();
        let model = Model::from_bytes(&convolution(), &device).unwrap();
        let x = Tensor::normal(&[4, 8, 32, 32], 0, &device).unwrap().eval().unwrap();
        run(&model, &x).unwrap();
        let (_, profile) = device.profile(|| run(&model, &x)).unwrap();
        assert_eq!(
            Vec::from_iter(profile.labels.iter().map(|(name, own)| (&**name, own.launches))),
            [("sums", 1)]
        );
    });
}
