//! GPT-2 small with made-up weights, in plain calls: no fused layer, and a cache that is copied.

use anygpu::{Device, Result, Tensor};

const WIDTH: usize = 768;
const HEADS: usize = 12;
const LAYERS: usize = 12;
const WORDS: usize = 50_257;

struct Dense {
    weight: Tensor,
    bias: Tensor,
}

impl Dense {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.matmul(&self.weight)? + &self.bias)
    }
}

struct Layer {
    qkv: Dense,
    output: Dense,
    up: Dense,
    down: Dense,
    keys: Tensor,
    values: Tensor,
}

pub struct Gpt2 {
    layers: Vec<Layer>,
    input: Tensor,
    /// Serves as every norm's gain, and its bias.
    gain: Tensor,
    words: Tensor,
    mask: Tensor,
}

impl Gpt2 {
    /// About to see `new` tokens after `past` cached ones.
    pub fn new(
        new: usize,
        past: usize,
        random: &dyn Fn(&[usize], u64) -> Result<Tensor>,
    ) -> Result<Self> {
        let dense = |inputs, outputs| {
            let weight = (random(&[inputs, outputs], 1)? * 0.1).eval()?;
            random(&[outputs], 2).map(|bias| Dense { weight, bias })
        };
        let layer = |_| {
            Ok(Layer {
                qkv: dense(WIDTH, 3 * WIDTH)?,
                output: dense(WIDTH, WIDTH)?,
                up: dense(WIDTH, 4 * WIDTH)?,
                down: dense(4 * WIDTH, WIDTH)?,
                keys: random(&[HEADS, past, WIDTH / HEADS], 3)?,
                values: random(&[HEADS, past, WIDTH / HEADS], 4)?,
            })
        };
        let input = random(&[new, WIDTH], 5)?;
        let keys = Tensor::arange(0..(past + new) as i64, anygpu::DType::I32, input.device())?;
        let is_future = keys.greater(keys.slice(0, past..)?.expand_dims(1)?);
        Ok(Self {
            layers: (0..LAYERS).map(layer).collect::<Result<_>>()?,
            gain: random(&[WIDTH], 6)?,
            words: random(&[WORDS, WIDTH], 7)?,
            mask: (is_future.cast(input.dtype()) * -1e4).eval()?,
            input,
        })
    }

    fn norm(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.layer_norm(-1, 1e-5)? * &self.gain + &self.gain)
    }

    fn attend(&self, layer: &Layer, x: &Tensor) -> Result<Tensor> {
        let new = x.shape()[0];
        let heads =
            layer.qkv.apply(x)?.reshape(&[new, 3 * HEADS, WIDTH / HEADS])?.permute(&[1, 0, 2])?;
        let part = |number: usize| heads.slice(0, number * HEADS..(number + 1) * HEADS);
        let keys = Tensor::concatenate(&[&layer.keys, &part(1)?], 1)?;
        let values = Tensor::concatenate(&[&layer.values, &part(2)?], 1)?;
        let mixed =
            (part(0)?.matmul(&keys.t())? * 0.125 + &self.mask).softmax(-1)?.matmul(&values)?;
        layer.output.apply(&mixed.permute(&[1, 0, 2])?.reshape(&[new, WIDTH])?)
    }

    /// The likeliest word's number, on the host.
    pub fn next_token(&self) -> Result<Tensor> {
        let mut x = self.input.clone();
        for layer in &self.layers {
            x = &x + self.attend(layer, &self.norm(&x)?)?;
            x = (&x + layer.down.apply(&layer.up.apply(&self.norm(&x)?)?.gelu())?).eval()?;
        }
        let last = x.slice(0, x.shape()[0] - 1..)?;
        self.norm(&last)?.matmul(&self.words.t())?.argmax(&[-1])?.to(&Device::cpu())
    }
}
