//! Attention, against plain loops.

use anygpu::{
    Api, AttentionOptions, DType, Device, Result, Tensor,
    ndarray::{ArrayD, indices},
    value_and_grad,
};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{Pair, assert_refused, assert_scaled, assert_within, has_f64, vector},
};

crate::cases! {
    Driver, Split: many_and_few_queries, gradients; Driver: on_matrix_units;
    Kernel: masks, random_shapes, a_blind_query_gives_zeros;
    Host: a_gradient_takes_three_launches, a_longer_cache_costs_the_same, empty_and_refused;
    Host, Large: memory_is_linear;
    Sweep: wide_heads_on_matrix_units, gradients_with_masks_and_dtypes, widths_and_dtypes;
}

#[derive(Clone, Copy, Debug)]
struct Case {
    /// The batch, the key heads, and the query heads of each.
    heads: [usize; 3],
    /// Of the queries, and the keys.
    tokens: [usize; 2],
    /// Of the keys, and the values.
    features: [usize; 2],
    is_causal: bool,
    mask: Option<DType>,
    dtype: DType,
}

const PLAIN: Case = Case {
    heads: [2, 2, 2],
    tokens: [37, 45],
    features: [8, 8],
    is_causal: true,
    mask: None,
    dtype: DType::F32,
};

struct Inputs {
    case: Case,
    q: Pair,
    k: Pair,
    v: Pair,
    mask: Option<Pair>,
}

/// Values, and for each the sum of its terms' magnitudes.
struct Sums {
    values: ArrayD<f64>,
    scale: ArrayD<f64>,
}

impl Sums {
    fn zeros(shape: &[usize]) -> Self {
        Self { values: ArrayD::zeros(shape), scale: ArrayD::zeros(shape) }
    }

    fn add(&mut self, at: [usize; 4], term: f64, magnitude: f64) {
        self.values[at] += term;
        self.scale[at] += magnitude;
    }
}

impl Inputs {
    fn random(case: Case, device: &Device) -> Self {
        let Case { heads: [batch, heads, group], tokens: [queries, keys], dtype, .. } = case;
        let [features, width] = case.features;
        let mut rng = Rng::with_seed(keys as u64);
        let q = Pair::random(&mut rng, &[batch, queries, heads * group, features], dtype, device)
            .permute(&[0, 2, 1, 3]);
        let k = Pair::random(&mut rng, &[batch, heads, keys + 3, features], dtype, device)
            .slice(2, 0..keys);
        let make = if width % 4 == 0 { Pair::random } else { Pair::strided };
        let v = make(&mut rng, &[batch, heads, keys, width], dtype, device);
        let mask = case
            .mask
            .map(|dtype| Pair::random(&mut rng, &[heads * group, queries, keys], dtype, device));
        Self { case, q, k, v, mask }
    }

    fn options(&self) -> AttentionOptions {
        let plain = AttentionOptions::default();
        let options = self.mask.iter().fold(plain, |options, mask| options.mask(&mask.tensor));
        if self.case.is_causal { options.causal() } else { options }
    }

    fn output_shape(&self) -> [usize; 4] {
        let [batch, heads, group] = self.case.heads;
        [batch, heads * group, self.case.tokens[0], self.case.features[1]]
    }

    /// Each batch, query head and query.
    fn queries(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let [batch, heads, queries, _] = self.output_shape();
        indices((batch, heads, queries)).into_iter()
    }

    /// What one query gives each key.
    fn weights(&self, (b, head, query): (usize, usize, usize)) -> Vec<f64> {
        let Self { case, q, k, mask, .. } = self;
        let Case { heads: [.., group], tokens: [queries, keys], features: [features, _], .. } =
            *case;
        let weight = |key: usize| {
            let score: f64 = (0..features)
                .map(|at| q.values[[b, head, query, at]] * k.values[[b, head / group, key, at]])
                .sum();
            let given = mask.as_ref().map_or(0.0, |mask| mask.values[[head, query, key]]);
            let bias = if case.mask == Some(DType::Bool) { given.ln() } else { given };
            if case.is_causal && key + queries > query + keys {
                0.0
            } else {
                (score / (features as f64).sqrt() + bias).exp()
            }
        };
        let weights: Vec<_> = (0..keys).map(weight).collect();
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        weights.into_iter().map(|weight| weight / total).collect()
    }

    fn output(&self) -> Sums {
        let mut output = Sums::zeros(&self.output_shape());
        for (b, head, query) in self.queries() {
            let weights = self.weights((b, head, query));
            for (key, at) in indices((weights.len(), self.case.features[1])) {
                let term = weights[key] * self.v.values[[b, head / self.case.heads[2], key, at]];
                output.add([b, head, query, at], term, term.abs());
            }
        }
        output
    }

    /// Of the queries, the keys and the values, given that of the output.
    fn gradients(&self, outer: &ArrayD<f64>) -> [Sums; 3] {
        let [q, k, v] = [&self.q, &self.k, &self.v].map(|pair| &pair.values);
        let [mut of_q, mut of_k, mut of_v] = [q, k, v].map(|values| Sums::zeros(values.shape()));
        let [features, width] = self.case.features;
        for (b, head, query) in self.queries() {
            let (weights, shared) = (self.weights((b, head, query)), head / self.case.heads[2]);
            let of_weight = |key: usize, measure: fn(f64) -> f64| -> f64 {
                (0..width)
                    .map(|at| measure(outer[[b, head, query, at]] * v[[b, shared, key, at]]))
                    .sum()
            };
            let mean = |measure| -> f64 {
                (0..weights.len()).map(|key| weights[key] * of_weight(key, measure)).sum()
            };
            let (centre, centre_size) = (mean(|x| x), mean(f64::abs));
            for (key, weight) in weights.iter().enumerate() {
                for at in 0..width {
                    let term = weight * outer[[b, head, query, at]];
                    of_v.add([b, shared, key, at], term, term.abs());
                }
                let factor = weight / (features as f64).sqrt();
                let of_score = factor * (of_weight(key, |x| x) - centre);
                let size = factor * (of_weight(key, f64::abs) + centre_size);
                for at in 0..features {
                    let (in_q, in_k) = ([b, head, query, at], [b, shared, key, at]);
                    of_q.add(in_q, of_score * k[in_k], size * k[in_k].abs());
                    of_k.add(in_k, of_score * q[in_q], size * q[in_q].abs());
                }
            }
        }
        [of_q, of_k, of_v]
    }
}

fn check(case: Case, device: &Device) -> Result<()> {
    let inputs = Inputs::random(case, device);
    let found = inputs.q.tensor.attention(&inputs.k.tensor, &inputs.v.tensor, &inputs.options())?;
    let Sums { values, scale } = inputs.output();
    assert_scaled(&format!("{case:?}"), &found, &values, &scale);
    Ok(())
}

fn check_gradients(case: Case, device: &Device) -> Result<()> {
    let inputs = Inputs::random(case, device);
    let outer = Pair::random(&mut Rng::with_seed(5), &inputs.output_shape(), case.dtype, device);
    let tensors = [&inputs.q, &inputs.k, &inputs.v].map(|pair| pair.tensor.clone());
    let (_, found) = value_and_grad(&tensors, |[q, k, v]| {
        (q.attention(k, v, &inputs.options())? * &outer.tensor).sum_all()
    })?;
    let expected = inputs.gradients(&outer.values);
    for ((name, found), Sums { values, scale }) in
        ["queries", "keys", "values"].iter().zip(found).zip(expected)
    {
        assert_scaled(&format!("the {name}' gradient in {case:?}"), &found, &values, &scale);
    }
    Ok(())
}

fn gradients(device: &Device) -> Result<()> {
    check_gradients(PLAIN, device)
}

/// A device that takes them for all that it can, if it has any.
fn with_matrix_units(device: &Device) -> Option<Device> {
    let device = isolated(device);
    let all = anygpu::internals::Configuration::all(&device);
    all.iter().find(|own| own.to_string().contains("cooperative"))?.force(&device);
    Some(device)
}

fn wide_heads_on_matrix_units(device: &Device) -> Result<()> {
    let Some(device) = &with_matrix_units(device) else { return Ok(()) };
    let one = Case { heads: [1, 1, 1], dtype: DType::BF16, mask: Some(DType::Bool), ..PLAIN };
    let ragged = Case { tokens: [70, 67], features: [37, 64], ..one };
    check(ragged, device)?;
    check_gradients(ragged, device)?;
    let mask = Some(DType::F16);
    check(Case { features: [128, 128], is_causal: false, dtype: DType::F16, mask, ..one }, device)
}

fn on_matrix_units(device: &Device) -> Result<()> {
    let Some(device) = &with_matrix_units(device) else { return Ok(()) };
    let half = Case { heads: [1, 2, 2], dtype: DType::F16, features: [16, 24], ..PLAIN };
    let (_, profile) = device.profile(|| {
        check(half, device)?;
        check_gradients(half, device)
    })?;
    assert!(profile.kernels["attention_cooperative"].launches >= 1, "{profile}");

    // Each block of keys outgrows the one before.
    let mut inputs = Inputs::random(
        Case {
            heads: [1, 1, 1],
            tokens: [20, 100],
            is_causal: false,
            mask: Some(DType::F16),
            ..half
        },
        device,
    );
    let rising = Tensor::arange(0..100, DType::F16, device)?.broadcast_to(&[1, 20, 100])? / 2;
    inputs.mask = Some(Pair {
        values: ArrayD::from_shape_fn(vec![1, 20, 100], |at| at[2] as f64 / 2.0),
        tensor: rising,
    });
    let found = inputs.q.tensor.attention(&inputs.k.tensor, &inputs.v.tensor, &inputs.options())?;
    let Sums { values, scale } = inputs.output();
    assert_scaled("rising scores", &found, &values, &scale);
    Ok(())
}

fn a_gradient_takes_three_launches(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let all = Tensor::ones(&[1, 2, 150, 8], DType::F32, device)?.eval()?;
    let (_, profile) = device.profile(|| {
        value_and_grad(&[all.clone(), all.clone(), all.clone()], |[q, k, v]| {
            q.attention(k, v, &AttentionOptions::default().causal())?.sum_all()
        })
    })?;
    let launches = |name: &str| profile.kernels.get(name).map_or(0, |totals| totals.launches);
    let expected = if device.info().api == Api::Cpu { [0, 0] } else { [1, 2] };
    assert_eq!(
        [launches("attention_statistics"), launches("attention_gradient")],
        expected,
        "{profile}"
    );
    Ok(())
}

fn gradients_with_masks_and_dtypes(device: &Device) -> Result<()> {
    check_gradients(Case { mask: Some(DType::Bool), tokens: [50, 40], ..PLAIN }, device)?;
    let half = Case { dtype: DType::F16, mask: Some(DType::F16), is_causal: false, ..PLAIN };
    check_gradients(Case { features: [16, 12], ..half }, device)
}

fn many_and_few_queries(device: &Device) -> Result<()> {
    check(PLAIN, device)?;
    check(Case { heads: [1, 1, 3], tokens: [2, 100], features: [4, 4], ..PLAIN }, device)?;
    check(Case { heads: [1, 1, 1], tokens: [3, 200], ..PLAIN }, device)
}

fn masks(device: &Device) -> Result<()> {
    check(Case { mask: Some(DType::Bool), tokens: [50, 40], ..PLAIN }, device)?;
    check(Case { mask: Some(DType::F32), is_causal: false, tokens: [1, 130], ..PLAIN }, device)
}

fn widths_and_dtypes(device: &Device) -> Result<()> {
    let small = Case { heads: [1, 2, 1], ..PLAIN };
    check(Case { features: [64, 64], dtype: DType::F16, mask: Some(DType::F16), ..small }, device)?;
    check(Case { features: [256, 256], dtype: DType::BF16, ..small }, device)?;
    check(Case { features: [7, 13], ..small }, device)?;
    if has_f64(device) && matches!(device.info().api, Api::Cpu | Api::Cuda) {
        check(Case { dtype: DType::F64, ..small }, device)
    } else {
        Ok(())
    }
}

fn random_shapes(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(4);
    for _ in 0..if device.info().api == Api::Cpu { 40 } else { 2 } {
        let (heads, features) = ([0; 3].map(|_| rng.usize(1..4)), [0; 2].map(|_| rng.usize(1..20)));
        let (tokens, mask) = (
            [7, 8].map(|bits| {
                let most = 1 << rng.u32(..=bits);
                rng.usize(1..=most)
            }),
            [None, Some(DType::Bool), Some(DType::F32)][rng.usize(..3)],
        );
        check(Case { heads, tokens, features, mask, is_causal: rng.bool(), ..PLAIN }, device)?;
    }
    Ok(())
}

fn a_blind_query_gives_zeros(device: &Device) -> Result<()> {
    let [q, k, v] = [[0f32, 0.], [1., 2.], [1., 3.]]
        .map(|values| vector(&values, device).reshape(&[1, 1, 2, 1]).unwrap());
    for mask in [vector(&[true, false], device), vector(&[0., f32::NEG_INFINITY], device)] {
        let options = AttentionOptions::default().mask(&mask.expand_dims(1)?);
        assert_eq!(q.attention(&k, &v, &options)?.to_vec::<f32>()?, [2., 0.]);
        assert_eq!(
            value_and_grad(&q, |q| q.attention(&k, &v, &options)?.sum_all())?.1.to_vec::<f32>()?,
            [0.5, 0.]
        );
    }
    assert!(
        (q + f32::NAN)
            .attention(&k, &v, &AttentionOptions::default())?
            .isnan()
            .all_all()?
            .item::<bool>()?
    );
    Ok(())
}

fn a_longer_cache_costs_the_same(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let [q, cache] = [[1, 4, 1, 16], [1, 2, 3000, 16]]
        .map(|shape| Tensor::ones(&shape, DType::F32, device).unwrap().eval().unwrap());
    let costs = [1, 2, 33, 700, 3000].map(|len| {
        let (keys, before) = (cache.slice(2, ..len).unwrap(), device.stats().launches);
        let mixed = q.attention(&keys, &keys, &AttentionOptions::default().causal()).unwrap();
        assert!(mixed.into_vec::<f32>().unwrap().iter().all(|x| (x - 1.0).abs() < 1e-5));
        let stats = device.stats();
        (stats.launches - before, stats.compiles, stats.allocations, stats.copies)
    });
    assert!(costs.iter().all(|&cost| cost == costs[0] && cost.0 <= 2 && cost.3 == 0), "{costs:?}");
    Ok(())
}

/// On a software driver, a length that it can finish, with less room than its scores would take.
fn memory_is_linear(device: &Device) -> Result<()> {
    let is_fast = device.info().api == Api::Cpu
        || (device.info().kind.is_gpu() && !device.info().name.contains("stand-in"));
    let (device, len) = (&isolated(device), if is_fast { 16_384 } else { 1024 });
    let v = Tensor::arange(0..len as i64, DType::F32, device)?.reshape(&[1, 1, len, 1])?.eval()?;
    let attend = |v: &Tensor| {
        v.zeros_like().attention(&v.zeros_like(), v, &AttentionOptions::default().causal())
    };
    device.set_memory_limit(Some(1 << 20))?;
    assert_within(&attend(&v)?, &Vec::from_iter((0..len).map(|at| at as f64 / 2.0)), [1e-5, 0.0]);
    if is_fast {
        // The scores would take 1 GiB.
        device.set_memory_limit(Some(100 << 20))?;
        let harmonic: f64 = (1..=len).map(|count| 1.0 / count as f64).sum();
        let (_, gradient) = value_and_grad(&v, |v| attend(v)?.sum_all())?;
        assert_within(&gradient.at(&[0, 0, 0])?, &[harmonic], [1e-5, 0.0]);
    }
    Ok(())
}

fn empty_and_refused(device: &Device) -> Result<()> {
    let (ones, plain) = (
        |shape: &[usize]| Tensor::ones(shape, DType::F32, device).unwrap(),
        AttentionOptions::default,
    );
    let (q, none) = (ones(&[1, 4, 2, 3]), ones(&[1, 2, 0, 3]));
    assert_eq!(q.attention(&none, &none, &plain())?.to_vec::<f32>()?, [0.; 24]);
    assert_eq!(none.attention(&none, &none, &plain())?.shape(), none.shape());
    assert_refused(
        q.attention(&ones(&[1, 3, 2, 3]), &q, &plain()),
        &["[1, 3, 2, 3]", "heads must divide"],
    );
    assert_refused(q.attention(&q, &none, &plain()), &["[1, 2, 0, 3]", "only in their features"]);
    assert_refused(q.attention(&q, &q, &plain().mask(&ones(&[3]))), &["[3]", "[1, 4, 2, 2]"]);
    assert_refused(
        q.attention(&q, &q, &plain().mask(&ones(&[2]).cast(DType::I64))),
        &["i64", "Bool"],
    );
    Ok(())
}
