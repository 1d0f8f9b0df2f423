//! Full-size work that between it uses every built-in kernel, in every dtype.

use crate::{
    AttentionOptions,
    DType::{self, *},
    Device, Error, Result, Tensor, WindowOptions, fft,
    internals::Configuration,
    linalg::{self, Mode, Triangle},
    optim::Adam,
};

const ALL: &[DType] = &[F32, F16, BF16, F64, I32, U32, I64, U8, Bool];
const NUMBERS: &[DType] = &[F32, F16, BF16, F64, I32, U32, I64, U8];
const INTEGERS: &[DType] = &[I32, U32, I64, U8];
/// These share most of their kernels' code with the other integers.
const RARER_INTEGERS: &[DType] = &[I8, I16, U16, U64];
const FLOATS: &[DType] = &[F32, F16, BF16, F64];
/// Those that rows and attention have kernels of their own for.
const UP_TO_F32: &[DType] = &[F32, F16, BF16];

/// Makes operands of one dtype, whose values nothing reads.
struct Operands<'a> {
    dtype: DType,
    device: &'a Device,
}

impl Operands<'_> {
    fn of(&self, shape: &[usize]) -> Result<Tensor> {
        self.typed(shape, self.dtype)
    }

    fn typed(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::zeros(shape, dtype, self.device)?.eval()
    }

    fn square(&self) -> Result<Tensor> {
        self.of(&[4096, 4096])
    }
}

struct Job {
    name: &'static str,
    dtypes: &'static [DType],
    run: fn(&Operands<'_>) -> Result<Tensor>,
}

const fn job(
    name: &'static str,
    dtypes: &'static [DType],
    run: fn(&Operands<'_>) -> Result<Tensor>,
) -> Job {
    Job { name, dtypes, run }
}

const JOBS: &[Job] = &[
    job("arithmetic", NUMBERS, arithmetic),
    job("arithmetic", RARER_INTEGERS, arithmetic),
    job("complex arithmetic", &[C64, C128], |x| {
        Ok((x.square()? * x.square()?).conj() / x.square()?)
    }),
    job("roots and rounding", FLOATS, |x| Ok(((x.square()?.sqrt() / 3).floor().ceil()).round())),
    job("exponentials", &[F32, F64], |x| {
        let a = x.square()?;
        Ok(a.exp().log().log2().log10().log1p().expm1().tanh().erf().pow(&a).copysign(&a))
    }),
    job("angles", &[F32, F64], |x| {
        let a = x.square()?;
        Ok(a.sin().cos().tan().atan2(&a).remainder(&a))
    }),
    job("bits", INTEGERS, bits),
    job("bits", &[U64], bits),
    job("casts to and from u64", &[F32, F64, I32, U32, I64], |x| {
        let long = x.square()?.cast(U64);
        Ok(long.cast(Bool).select(long.cast(x.dtype), 0))
    }),
    job("reductions", &[U64], |x| x.square()?.max(&[1])?.reshape(&[64, 64])?.min(&[1])?.prod_all()),
    job("casts", ALL, |x| {
        let a = x.square()?;
        let targets = ALL.iter().filter(|&&to| to != F64 || x.dtype == F64);
        Ok(targets.fold(a.clone(), |all, &to| all.maximum(a.cast(to).cast(x.dtype))))
    }),
    job("random numbers", &[F32], |x| Tensor::normal(&[1 << 20], 1, x.device)),
    job("odd rows", &[F32, F16, U8, I64], |x| {
        Tensor::concatenate(&[x.of(&[999, 1001])?, x.of(&[999, 7])?], 1)
    }),
    job("transpose", ALL, |x| x.square()?.t().contiguous()),
    job("take", ALL, |x| x.square()?.take(&x.typed(&[512], I64)?, 0)),
    job("put", ALL, |x| {
        let mut a = x.square()?;
        a.put_along_axis(&x.typed(&[4096, 1], I64)?, &x.of(&[4096, 1])?, 1).map(|()| a)
    }),
    job("index_add", &[F32, F16], |x| {
        let mut a = x.square()?;
        a.index_add(&x.typed(&[512], I64)?, &x.of(&[512, 4096])?, 0).map(|()| a)
    }),
    job("cumsum", NUMBERS, |x| x.square()?.cumsum(1)),
    job("sum of rows", NUMBERS, |x| x.square()?.sum(&[1])),
    job("product of columns", NUMBERS, |x| x.square()?.prod(&[0])),
    job("max of rows", ALL, |x| x.square()?.max(&[1])),
    job("min of short rows", &[F32, F64, I32, U32, I64], |x| x.of(&[1 << 20, 3])?.min(&[1])),
    job("argmax", ALL, |x| x.of(&[1024, 50_257])?.argmax(&[1])),
    job("top_k", &[F32, F16, I64], |x| Ok(x.of(&[16, 50_257])?.top_k(40, 1)?.0)),
    job("softmax of 128", FLOATS, |x| x.of(&[1 << 16, 128])?.softmax(1)),
    job("softmax of 8192", UP_TO_F32, |x| x.of(&[4096, 8192])?.softmax(1)),
    job("log_softmax of 50257", UP_TO_F32, |x| x.of(&[1024, 50_257])?.log_softmax(1)),
    job("softmax of a million", &[F32, F16], |x| x.of(&[2, 1 << 20])?.softmax(1)),
    job("layer_norm", UP_TO_F32, |x| {
        x.of(&[1 << 16, 768])?.layer_norm_affine(&x.of(&[768])?, &x.of(&[768])?, 1e-5)
    }),
    job("layer_norm of a million", &[F32], |x| x.of(&[2, 1 << 20])?.layer_norm(1, 1e-5)),
    job("matmul of 1 row", FLOATS, |x| x.of(&[1, 4096])?.matmul(&x.square()?)),
    job("linear of 8 rows", FLOATS, |x| {
        x.of(&[8, 4096])?.linear(&x.square()?, Some(&x.of(&[4096])?))
    }),
    job("matmul", NUMBERS, |x| x.square()?.matmul(&x.square()?)),
    job("linear, GELU and a residual", UP_TO_F32, |x| {
        Ok(x.square()?.linear(&x.square()?, Some(&x.of(&[4096])?))?.gelu() + x.square()?)
    }),
    job("attention of 64 features", UP_TO_F32, |x| attend(x, 1024, 64, None)),
    job("attention of 128 features", UP_TO_F32, |x| attend(x, 1024, 128, Some(Bool))),
    job("attention of 1 query", UP_TO_F32, |x| attend(x, 1, 64, Some(x.dtype))),
    job("gradient of attention of 64 features", UP_TO_F32, |x| differentiate(x, 64)),
    job("gradient of attention of 128 features", &[F32], |x| differentiate(x, 128)),
    job("convolution", FLOATS, |x| convolve(x, 1)),
    job("depthwise convolution", FLOATS, |x| convolve(x, 128)),
    job("fft", &[C64, C128], |x| fft::fft(&x.of(&[4096, 1024])?, -1)),
    job("real fft", &[F32], |x| fft::irfft(&fft::rfft(&x.of(&[1024, 4096])?, -1)?, -1)),
    job("small factorisations", &[F32, C64, F64], |x| {
        let a = linalg::cholesky(&x.of(&[1000, 8, 8])?, Triangle::Lower)?;
        let a = linalg::qr(&linalg::solve(&a, &a)?, Mode::Reduced)?.q;
        linalg::eigvals(&linalg::svd(&linalg::eigh(&a)?.eigenvectors, Mode::Reduced)?.u)
    }),
    job("small determinants and values", &[F32], |x| {
        let a = x.of(&[1000, 8, 8])?;
        Ok(linalg::det(&a)?.expand_dims(1)? + linalg::eigvalsh(&a)? + linalg::svdvals(&a)?)
    }),
    job("blocked factorisations", &[F32], |x| {
        let a = x.of(&[256, 256])?;
        Ok(linalg::qr(&linalg::solve(&a, &a)?, Mode::Reduced)?.q)
    }),
    job("Adam", UP_TO_F32, |x| {
        let mut weights = x.square()?;
        let mut adam = Adam::new(0.1);
        adam.step(&mut weights, &x.square()?).map(|()| weights)
    }),
];

fn arithmetic(x: &Operands<'_>) -> Result<Tensor> {
    let (a, b) = (x.square()?, x.square()?);
    let mixed = ((&a + &b) * &a - b.abs()).minimum(&a).maximum(&b);
    a.less(&b)
        .logical_and(a.equal(&mixed))
        .logical_or(b.less_equal(&mixed))
        .select(&mixed, &a)
        .try_neg()
}

fn bits(x: &Operands<'_>) -> Result<Tensor> {
    let (a, b) = (x.square()?, x.square()?);
    Ok(((((&a & &b) | &a) ^ &b) << &a >> &b).floor_divide(&a).pow(&b))
}

fn attend(
    x: &Operands<'_>,
    queries: usize,
    features: usize,
    mask: Option<DType>,
) -> Result<Tensor> {
    let keys = x.of(&[2, 12, 1024, features])?;
    let mut options = AttentionOptions::default().causal();
    if let Some(dtype) = mask {
        options = options.mask(&x.typed(&[queries, 1024], dtype)?);
    }
    x.of(&[2, 12, queries, features])?.attention(&keys, &keys, &options)
}

fn differentiate(x: &Operands<'_>, features: usize) -> Result<Tensor> {
    let options = AttentionOptions::default().causal();
    let all = x.of(&[2, 12, 1024, features])?;
    Ok(crate::value_and_grad(&all, |all| {
        (all.attention(all, all, &options)? * all.detach()).sum_all()
    })?
    .1)
}

fn convolve(x: &Operands<'_>, groups: usize) -> Result<Tensor> {
    let options = WindowOptions::default().groups(groups).padding(&[1]);
    let input = x.of(&[64, 28, 28, 128])?.permute(&[0, 3, 1, 2])?;
    let weight = x.of(&[128, 128 / groups, 3, 3])?;
    let bias = x.of(&[128, 1, 1])?;
    Ok((input.conv(&weight, &options)? + bias + input).relu())
}

/// Calls `done` with each job's name, once its kernels have been compiled.
pub(super) fn run_all(device: &Device, done: &mut dyn FnMut(&str)) {
    let mut run =
        |name: &str, dtype, job: &dyn Fn(&Operands<'_>) -> Result<Tensor>| match job(&Operands {
            dtype,
            device,
        })
        .and_then(|result| result.eval())
        {
            Ok(_) | Err(Error::UnsupportedDType { dtype: F64, .. }) => {
                done(&format!("{name}, {dtype}"))
            }
            Err(error) => panic!("{name}, {dtype}: {error}"),
        };
    for job in JOBS {
        for &dtype in job.dtypes.iter() {
            run(job.name, dtype, &job.run);
        }
    }

    // The mock's zeros fail the check of the matrix units, so those have to be forced.
    let mut kinds = std::collections::HashSet::new();
    for configuration in Configuration::all(device) {
        let name = configuration.to_string();
        let is_cooperative = name.contains("cooperative");
        if kinds.insert(name.split(' ').next().unwrap().to_owned()) || is_cooperative {
            configuration.force(device);
            run("tuned linear", configuration.dtype(), &|x| x.square()?.linear(&x.square()?, None));
        }
        if is_cooperative && kinds.insert("convolution".into()) {
            run("tuned convolution", F16, &|x| convolve(x, 1));
            run("tuned attention", F16, &|x| differentiate(x, 64));
        }
    }
}
