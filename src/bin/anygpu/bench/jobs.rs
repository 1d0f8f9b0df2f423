//! Everyday work, written as users would write it. `scripts/bench_torch.py` is its twin in PyTorch.

use std::{fmt, str::FromStr};

use anygpu::{AttentionOptions, DType, Device, Result, Tensor, WindowOptions, value_and_grad};
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Kind {
    Matmul,
    /// With a transposed right operand.
    MatmulNt,
    LinearGelu,
    Add,
    Chain,
    BiasGelu,
    Transpose,
    Concatenate,
    Take,
    Normal,
    SumAll,
    SumRows,
    SumColumns,
    Argmax,
    Softmax,
    LayerNorm,
    Attention,
    /// With the work before it, as are a convolution's.
    AttentionGradient,
    Conv,
    ConvGradient,
    ReadOne,
    Upload,
    Download,
    Gpt2,
    Llama,
    Resnet18,
}

/// As in `softmax f16 262144x128`. Sizes are M x K x N for products, batch x heads x tokens x
/// features for attention, batch x height x width x channels for a 3x3 convolution, new x cached tokens for GPT-2 and Llama, and batch x side for ResNet-18.
#[derive(Clone)]
pub struct Job {
    pub kind: Kind,
    pub dtype: DType,
    pub sizes: Vec<usize>,
}

pub type Work = Box<dyn Fn() -> Result<Tensor>>;

const DTYPES: [DType; 4] = [DType::F32, DType::F16, DType::BF16, DType::F64];

/// How many rows `take` picks.
const PICKS: usize = 16_384;

impl FromStr for Job {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [kind, dtype, sizes] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("give a kind, a dtype and sizes, as in `softmax f32 128x1000`".into());
        };
        let kinds = || Kind::value_variants().iter().map(Kind::to_string).collect::<Vec<_>>();
        let kind = <Kind as ValueEnum>::from_str(kind, true)
            .map_err(|_| format!("`{kind}` is no job; use one of {}", kinds().join(", ")))?;
        let dtype = (DTYPES.into_iter().find(|known| known.to_string() == dtype))
            .ok_or_else(|| format!("`{dtype}` is not f32, f16, bf16 or f64"))?;
        let counts = match kind {
            Kind::Matmul | Kind::MatmulNt | Kind::LinearGelu => 3..=3,
            Kind::Attention | Kind::AttentionGradient | Kind::Conv | Kind::ConvGradient => 4..=4,
            Kind::Gpt2 | Kind::Llama | Kind::Resnet18 | Kind::Transpose | Kind::Concatenate => {
                2..=2
            }
            _ => 1..=4,
        };
        match sizes.split('x').map(|size| size.parse::<u32>().map(|size| size as usize)).collect() {
            Ok::<Vec<_>, _>(sizes) if counts.contains(&sizes.len()) && sizes[0] > 0 => {
                Ok(Self { kind, dtype, sizes })
            }
            _ => Err(format!("`{sizes}` does not suit {kind}; join {counts:?} sizes with `x`")),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.sizes.iter().map(usize::to_string).collect();
        write!(f, "{} {} {}", self.kind, self.dtype, sizes.join("x"))
    }
}

impl Job {
    /// The bytes that it has to read and write, if those are what bounds it.
    pub fn least_bytes(&self) -> Option<usize> {
        let len = self.sizes.iter().product::<usize>();
        let row = self.sizes[self.sizes.len() - 1];
        let elements = match (self.kind, &self.sizes[..]) {
            (Kind::Matmul | Kind::MatmulNt, &[m, k, n]) if m.min(n) <= 8 => m * k + k * n + m * n,
            (Kind::Normal | Kind::SumAll | Kind::Argmax, _) => len,
            (Kind::SumRows, _) => len + len / row,
            (Kind::SumColumns, _) => len + len / self.sizes[0],
            (Kind::Transpose | Kind::Softmax, _) => 2 * len,
            (Kind::BiasGelu, _) => 2 * len + row,
            (Kind::LayerNorm, _) => 2 * len + 2 * row,
            (Kind::Add, _) => 3 * len,
            (Kind::Chain | Kind::Concatenate, _) => 4 * len,
            (Kind::Take, _) => 2 * PICKS * len / self.sizes[0],
            _ => return None,
        };
        Some(elements * self.dtype.size())
    }

    /// Makes the operands.
    pub fn prepare(&self, device: &Device) -> Result<Work> {
        let sizes = self.sizes.clone();
        let dtype = self.dtype;
        let device = device.clone();
        let random = |shape: &[usize], seed| {
            (Tensor::uniform(shape, seed, &device)? - 0.5).cast(dtype).eval()
        };
        let operand = |seed| random(&sizes, seed);
        let row = |seed| random(&sizes[sizes.len() - 1..], seed);
        macro_rules! work {
            ($($name:ident = $value:expr),* => $body:expr) => {{
                $(let $name = $value;)*
                Ok(Box::new(move || $body))
            }};
        }
        // Both have their channels last in memory.
        let images = |seed| operand(seed)?.permute(&[0, 3, 1, 2]);
        let filters = || random(&[sizes[3], 3, 3, sizes[3]], 3)?.permute(&[0, 3, 1, 2]);
        let convolve = |x: &Tensor, w: &Tensor| x.conv(w, &WindowOptions::default().padding(&[1]));
        let left = || random(&sizes[..2], 1);
        let weight = || random(&[sizes[2], sizes[1]], 2);
        match self.kind {
            Kind::Matmul => work!(a = left()?, b = random(&sizes[1..], 2)? => a.matmul(&b)),
            Kind::MatmulNt => work!(a = left()?, b = weight()? => a.matmul(&b.t())),
            Kind::LinearGelu => {
                work!(x = left()?, w = weight()?, b = row(3)? => Ok(x.linear(&w, Some(&b))?.gelu()))
            }
            Kind::Add => work!(a = operand(1)?, b = operand(2)? => Ok(&a + &b)),
            Kind::Chain => {
                work!(a = operand(1)?, b = operand(2)?, c = operand(3)? => Ok((&a * &b + &c).tanh() * 0.5 + &a))
            }
            Kind::BiasGelu => work!(a = operand(1)?, bias = row(2)? => Ok((&a + &bias).gelu())),
            Kind::Transpose => work!(a = operand(1)? => a.t().contiguous()),
            Kind::Concatenate => {
                work!(both = [operand(1)?, operand(2)?] => Tensor::concatenate(&both, 1))
            }
            Kind::Take => {
                let picks = (0..PICKS).map(|pick| (pick * 7919 % sizes[0]) as u32).collect();
                work!(a = operand(1)?, picks = Tensor::from_vec(picks, &[PICKS], &device)? => a.take(&picks, 0))
            }
            Kind::Normal => work!(=> Ok(Tensor::normal(&sizes, 1, &device)?.cast(dtype))),
            Kind::SumAll => work!(a = operand(1)? => a.sum_all()),
            Kind::SumRows => work!(a = operand(1)? => a.sum(&[-1])),
            Kind::SumColumns => work!(a = operand(1)? => a.sum(&[0])),
            Kind::Argmax => work!(a = operand(1)? => a.argmax(&[-1])),
            Kind::Softmax => work!(a = operand(1)? => a.softmax(-1)),
            Kind::LayerNorm => {
                work!(a = operand(1)?, gain = row(2)?, bias = row(3)? => a.layer_norm_affine(&gain, &bias, 1e-5))
            }
            Kind::Attention => {
                work!(q = operand(1)?, k = operand(2)?, v = operand(3)? => q.attention(&k, &v, &AttentionOptions::default()))
            }
            Kind::AttentionGradient => {
                work!(all = [operand(1)?, operand(2)?, operand(3)?], outer = operand(4)? => { let loss = |[q, k, v]: &[Tensor; 3]| (q.attention(k, v, &AttentionOptions::default())? * &outer).sum_all(); value_and_grad(&all, loss).map(|(_, [gradient, ..])| gradient) })
            }
            Kind::Conv => work!(x = images(1)?, w = filters()? => convolve(&x, &w)),
            Kind::ConvGradient => {
                work!(both = [images(1)?, filters()?], outer = images(2)? => { let (_, [of_images, of_filters]) = value_and_grad(&both, |[x, w]| (convolve(x, w)? * &outer).sum_all())?; of_filters.eval().map(|_| of_images) })
            }
            Kind::ReadOne => {
                work!(a = operand(1)?, b = operand(2)? => (&a + &b).to(&Device::cpu()))
            }
            Kind::Upload => work!(a = operand(1)?.to(&Device::cpu())? => a.to(&device)),
            Kind::Download => work!(a = operand(1)? => a.to(&Device::cpu())),
            Kind::Gpt2 => {
                work!(model = super::gpt2::Gpt2::new(sizes[0], sizes[1], &random)? => model.next_token())
            }
            Kind::Llama => super::models::next_token(sizes[0], sizes[1], &random),
            Kind::Resnet18 => super::models::resnet18(sizes[0], sizes[1], &random),
        }
    }
}
