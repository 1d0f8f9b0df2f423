//! Storing, moving, converting and creating values of each dtype.

use anygpu::{DType, Device, Result, Tensor, bf16, f16, ndarray::ArrayD};
use fastrand::Rng;

use crate::reference::{ALL_DTYPES, Pair, assert_exact, assert_refused, dtypes, has_f64, vector};

crate::cases! {
    Driver, Split: odd_lengths_and_offsets, packed_arithmetic;
    Driver: copies_keep_every_bit, casts_saturate_and_wrap, every_half_converts, integers_wrap,
        long_integers, random_numbers;
    Kernel, Split: generated_tensors;
    Kernel: casts, unsigned_long_integers, powers_of_integers, neighbouring_floats;
    Host: printing;
}

fn odd_lengths_and_offsets(device: &Device) -> Result<()> {
    for dtype in ALL_DTYPES {
        let x = Pair::random(&mut Rng::with_seed(1), &[61, 39], dtype, device);
        for view in [x.reshape(&[61 * 39]).slice(0, 3..2378), x.slice(1, 1..38), x.permute(&[1, 0])]
        {
            assert_exact("a view", &view.tensor, &view.values);
        }
        assert_exact("moved", &x.tensor.to(&Device::cpu())?.to(device)?, &x.values);
    }
    Ok(())
}

fn packed_arithmetic(device: &Device) -> Result<()> {
    for dtype in [DType::U8, DType::F16, DType::I8, DType::U16] {
        let x =
            Pair::new(ArrayD::from_shape_fn(&[2501][..], |at| (at[0] % 11) as f64), dtype, device);
        for (a, b) in
            [(x.slice(0, 0..2499), x.slice(0, 1..2500)), (x.reshape(&[61, 41]), x.slice(0, 4..45))]
        {
            assert_exact("packed", &(&a.tensor * &b.tensor), &(&a.values * &b.values));
        }
    }
    Ok(())
}

fn copies_keep_every_bit(device: &Device) -> Result<()> {
    macro_rules! check {
        ($T:ty, $bits:expr) => {
            let bits = $bits;
            let x = Tensor::from_vec(bits.map(<$T>::from_bits).to_vec(), &[2, 2], device)?;
            let copied = Tensor::concatenate(&[x.t().contiguous()?.t()], 0)?.to_vec::<$T>()?;
            assert_eq!(copied.into_iter().map(<$T>::to_bits).collect::<Vec<_>>(), bits);
        };
    }
    // Negative zero, a subnormal, and signalling and negative NaNs.
    check!(f32, [0x8000_0000, 1, 0x7f80_0001, 0xffc1_2345]);
    check!(f64, [1 << 63, 1, 0x7ff0_0000_0000_0001, u64::MAX]);
    check!(f16, [0x8000, 1, 0x7c01, 0xfe45]);
    check!(bf16, [0x8000, 1, 0x7f81, 0xffc5]);
    Ok(())
}

/// Each dtype through all the others, in one kernel.
fn casts(device: &Device) -> Result<()> {
    let numbers: Vec<_> =
        dtypes(device).into_iter().filter(|&dtype| dtype != DType::Bool).collect();
    for from in dtypes(device) {
        let x = Pair::list([0.0, 1.0, 7.0, 13.0, 0.0], from, device);
        let sum = numbers
            .iter()
            .map(|&to| x.tensor.cast(to).cast(DType::I32))
            .fold(x.tensor.cast(DType::Bool).cast(DType::I32), |sum, term| sum + term);
        assert_exact(
            &format!("from {from}"),
            &sum,
            &x.values.mapv(|x| x * numbers.len() as f64 + x.min(1.0)),
        );
    }
    Ok(())
}

fn casts_saturate_and_wrap(device: &Device) -> Result<()> {
    let values =
        [-1.9, 2.9, 300.0, 3e9, -3e9, 5e9, -123_456_789e9, 1e30, f64::NEG_INFINITY, f64::NAN];
    macro_rules! check {
        ($From:ty, $values:expr, $($dtype:ident: $To:ty),+) => {
            let values = $values.map(|value| value as $From);
            let x = Tensor::from_vec(values.to_vec(), &[values.len()], device)?;
            $(assert_eq!(x.cast(DType::$dtype).to_vec::<$To>()?, values.map(|value| value as $To));)+
        };
    }
    check!(f32, values, I32: i32, U32: u32, I64: i64, U8: u8, I8: i8, I16: i16, U16: u16, U64: u64);
    if has_f64(device) {
        check!(f64, values, I32: i32, U32: u32, I64: i64, I8: i8, U64: u64);
        check!(u64, [1i128 << 63, u64::MAX.into()], F64: f64);
    }
    check!(i32, [-1i64, 200, 257, 40_000, i32::MIN.into()], U32: u32, U8: u8, I64: i64, I8: i8, I16: i16, U16: u16, U64: u64);
    check!(i8, [-128i64, -1, 127], U16: u16, U64: u64, F32: f32);
    check!(u64, [u64::MAX, (1 << 63) + (1 << 39) + 1], I64: i64, F32: f32);
    // The last is just past a tie, which rounding in two steps would miss.
    check!(i64, [-1i128, 1 << 32, i64::MIN.into(), i64::MAX.into(), (1 << 60) + (1 << 36) + 1], I32: i32, F32: f32);
    Ok(())
}

/// Every f16 and bf16 widens exactly, and every point between two of them rounds to the nearest.
fn every_half_converts(device: &Device) -> Result<()> {
    macro_rules! check {
        ($T:ty, $dtype:ident) => {
            let is_fair = |x: &f32| !x.is_nan() && !x.is_subnormal();
            let all: Vec<_> = (0..=u16::MAX)
                .step_by(7)
                .chain(0x7bf0..0x7c01)
                .map(<$T>::from_bits)
                .filter(|x| is_fair(&x.to_f32()))
                .collect();
            let wide: Vec<_> = all.iter().map(|x| x.to_f32()).collect();
            assert_eq!(
                Tensor::from_vec(all.clone(), &[all.len()], device)?
                    .cast(DType::F32)
                    .to_vec::<f32>()?,
                wide
            );
            let ties = all.iter().map(|x| {
                x.to_f32().midpoint(<$T>::from_bits(x.to_bits().wrapping_add(1)).to_f32())
            });
            let points: Vec<_> = ties
                .flat_map(|tie| [tie.next_down(), tie, tie.next_up()])
                .chain([1e30, 65_520.0])
                .filter(is_fair)
                .collect();
            let narrow: Vec<_> = points.iter().map(|&x| <$T>::from_f32(x)).collect();
            assert_eq!(
                Tensor::from_vec(points, &[narrow.len()], device)?
                    .cast(DType::$dtype)
                    .to_vec::<$T>()?,
                narrow
            );
        };
    }
    check!(f16, F16);
    check!(bf16, BF16);
    Ok(())
}

macro_rules! check_wrapping {
    ($T:ty, $values:expr, $device:expr) => {
        let values: Vec<$T> = $values;
        let b = Tensor::from_vec(values.clone(), &[values.len()], $device)?;
        let a = b.expand_dims(1)?;
        let found = (&a * &b + &a - &b).abs() - a.minimum(&b)
            + -a.maximum(&b)
            + a.less_equal(&b).cast(a.dtype()) * 2
            + a.equal(&b).cast(a.dtype());
        let expected = |a: $T, b: $T| {
            let size = a.wrapping_mul(b).wrapping_add(a).wrapping_sub(b).abs_diff(0) as $T;
            size.wrapping_sub(a)
                .wrapping_sub(b)
                .wrapping_add(<$T>::from(a <= b) * 2 + <$T>::from(a == b))
        };
        assert_eq!(
            found.to_vec::<$T>()?,
            values
                .iter()
                .flat_map(|&a| values.iter().map(move |&b| expected(a, b)))
                .collect::<Vec<_>>()
        );
    };
}

fn integers_wrap(device: &Device) -> Result<()> {
    check_wrapping!(i32, vec![0, 1, -1, 46_341, i32::MIN, i32::MAX], device);
    check_wrapping!(u32, vec![0, 1, 65_536, 1 << 31, u32::MAX], device);
    check_wrapping!(u8, vec![0, 1, 16, 200, 255], device);
    check_wrapping!(i8, vec![0, 1, -1, 12, i8::MIN, i8::MAX], device);
    check_wrapping!(i16, vec![0, 1, -1, 182, i16::MIN, i16::MAX], device);
    check_wrapping!(u16, vec![0, 1, 256, 1 << 15, u16::MAX], device);
    check_wrapping!(u64, vec![0, 1, 1 << 32, (1 << 63) - 1, 1 << 63, u64::MAX], device);
    let x = Tensor::from_vec(vec![1], &[1], device)?;
    assert_refused(x.try_div(2), &["div", "i32", "cast"]);
    assert_refused(x.try_mul(0.5), &["0.5", "i32", "cast"]);
    assert_refused(x.try_add(1i64 << 40), &["1099511627776", "cast"]);
    Ok(())
}

fn long_integers(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    let values: Vec<_> = [0, 1, -1, u32::MAX.into(), 1 << 32, i64::MIN, i64::MAX]
        .into_iter()
        .chain((0..20).map(|_| rng.i64(..)))
        .collect();
    check_wrapping!(i64, values.clone(), device);
    let x = Tensor::from_vec(values.clone(), &[values.len()], device)?;
    assert_eq!(
        x.sum_all()?.item::<i64>()?,
        values.iter().fold(0, |sum: i64, &term| sum.wrapping_add(term))
    );
    Ok(())
}

fn unsigned_long_integers(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    let edges = [0, 1, 3, 63, 64, 1 << 32, (1 << 63) - 1, 1 << 63, u64::MAX - 1, u64::MAX];
    let values: Vec<u64> =
        edges.into_iter().chain((0..30).map(|shift| rng.u64(..) >> (2 * shift))).collect();
    let b = vector(&values, device);
    let a = b.expand_dims(1)?;
    let pairs = |rule: fn(u64, u64) -> u64| {
        Vec::from_iter(values.iter().flat_map(|&a| values.iter().map(move |&b| rule(a, b))))
    };
    assert_eq!(a.floor_divide(&b).to_vec::<u64>()?, pairs(|a, b| a.checked_div(b).unwrap_or(0)));
    assert_eq!((&a >> &b).to_vec::<u64>()?, pairs(|a, b| a.unbounded_shr(b.min(64) as u32)));
    assert_eq!(
        b.sum_all()?.item::<u64>()?,
        values.iter().fold(0, |sum: u64, &term| sum.wrapping_add(term))
    );
    assert_eq!((b.max_all()?.item::<u64>()?, b.argmax_all()?.item::<i64>()?), (u64::MAX, 9));
    let mut sorted = values.clone();
    sorted.sort_unstable();
    assert_eq!(b.sorted(0)?.to_vec::<u64>()?, sorted);
    assert_eq!((!b.at(&[1])?).item::<u64>()?, u64::MAX - 1);
    // As an i64 it would be -1, the last entry.
    let private = crate::isolated(device);
    assert_refused(
        vector(&[1, 2], &private).take(&vector(&[u64::MAX], &private), 0)?.to_vec::<i32>(),
        &["out of range"],
    );
    Ok(())
}

fn powers_of_integers(device: &Device) -> Result<()> {
    let (bases, exponents) =
        (vector(&[-3, -1, 0, 1, 2, 7], device), vector(&[-3, 0, 5, 31], device));
    let power = |base: i32, exponent: i32| match (base, exponent) {
        (1 | -1, _) | (_, 0..) => base.wrapping_pow(exponent.unsigned_abs()),
        _ => 0,
    };
    let expected =
        [-3, -1, 0, 1, 2, 7].map(|base| [-3, 0, 5, 31].map(|exponent| power(base, exponent)));
    assert_eq!(bases.expand_dims(1)?.pow(&exponents).to_vec::<i32>()?, expected.concat());
    assert_eq!(vector(&[3u8, 2], device).pow(7).to_vec::<u8>()?, [3u8.wrapping_pow(7), 128]);
    assert_eq!(vector(&[-3i64], device).pow(39).item::<i64>()?, (-3i64).pow(39));
    assert_eq!(vector(&[3u64], device).pow(1u64 << 63 | 2).item::<u64>()?, 9);
    Ok(())
}

fn neighbouring_floats(device: &Device) -> Result<()> {
    let tiny = f32::from_bits(1);
    let values =
        [0.0, -0.0, tiny, -tiny, 1.0, -1.0, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let x = vector(&values, device);
    let found = x.expand_dims(1)?.nextafter(&x)?.to_vec::<f32>()?;
    for (found, (from, to)) in
        found.into_iter().zip(values.into_iter().flat_map(|from| values.map(|to| (from, to))))
    {
        let expected = libm::nextafterf(from, to);
        assert!(
            found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()),
            "from {from:e} to {to:e}: {found:e}"
        );
    }
    assert_eq!(
        vector(&[f16::ONE], device).nextafter(0)?.item::<f16>()?.to_bits(),
        f16::ONE.to_bits() - 1
    );
    Ok(())
}

fn generated_tensors(device: &Device) -> Result<()> {
    assert_eq!(
        Tensor::arange(-3..700, DType::I64, device)?.to_vec::<i64>()?,
        (-3..700).collect::<Vec<_>>()
    );
    assert_exact(
        "eye",
        &Tensor::eye(25, DType::F16, device)?,
        &anygpu::ndarray::Array2::eye(25).into_dyn(),
    );
    assert_eq!(Tensor::eye_with(3, 2, -1, DType::I8, device)?.to_vec::<i8>()?, [0, 0, 1, 0, 0, 1]);
    assert_eq!(Tensor::full(&[2049], 7u8, device)?.to_vec::<u8>()?, [7; 2049]);
    assert_eq!(Tensor::zeros(&[3], DType::F64, device)?.to_vec::<f64>()?, [0.0; 3]);
    assert_eq!(Tensor::ones(&[3], DType::Bool, device)?.to_vec::<bool>()?, [true; 3]);
    assert_refused(Tensor::arange(0..300, DType::U8, device), &["299", "u8"]);
    Ok(())
}

fn printing(device: &Device) -> Result<()> {
    let x = Tensor::from_vec(vec![1f32, -2.5, 1e-9, f32::NAN], &[2, 2], device)?;
    assert_eq!(x.to_string(), "[[   1, -2.5],\n [1e-9,  NaN]]");
    assert_eq!(format!("{:.1}", x.slice(0, ..1)?.squeeze(0)?), "[1.0, -2.5]");
    let long = Tensor::from_vec((0..2000).collect(), &[2000], device)?;
    assert_eq!(long.to_string(), "[0, 1, 2, ..., 1997, 1998, 1999]");
    assert_eq!(
        long.reshape(&[1000, 2])?.to_string().lines().collect::<Vec<_>>()[2..5],
        [" [   4,    5],", " ...,", " [1994, 1995],"]
    );
    for dtype in ALL_DTYPES {
        assert_eq!(
            Pair::list([1.0], dtype, device).tensor.to_string(),
            if dtype == DType::Bool { "[true]" } else { "[1]" }
        );
    }
    Ok(())
}

/// Threefry-2x32 as its authors give it, with their known answer.
fn threefry(counter: u32, key: [u32; 2]) -> [u32; 2] {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let mut x = [counter.wrapping_add(keys[0]), keys[1]];
    for round in 1..=20 {
        x[0] = x[0].wrapping_add(x[1]);
        x[1] = x[1].rotate_left([13, 15, 26, 6, 17, 29, 16, 24][(round - 1) % 8]) ^ x[0];
        if round % 4 == 0 {
            x = [
                x[0].wrapping_add(keys[round / 4 % 3]),
                x[1].wrapping_add(keys[(round / 4 + 1) % 3]).wrapping_add(round as u32 / 4),
            ];
        }
    }
    x
}

fn random_numbers(device: &Device) -> Result<()> {
    assert_eq!(threefry(0, [0, 0]), [0x6b20_0159, 0x99ba_4efe]);
    let (seed, len) = (0x1234_5678_9abc_def0, 4001);
    let fractions = |word: usize| {
        ArrayD::from_shape_fn(&[len][..], |at| {
            f64::from(threefry(at[0] as u32, [0x9abc_def0, 0x1234_5678])[word] % (1 << 24))
                / f64::from(1 << 24)
        })
    };
    assert_exact("uniform", &Tensor::uniform(&[len], seed, device)?, &fractions(0));
    let radius = ((1.0 - fractions(0)).ln() * -2.0).sqrt();
    let normal = &radius * (fractions(1) * std::f64::consts::TAU).cos();
    crate::reference::assert_scaled(
        "normal",
        &Tensor::normal(&[len], seed, device)?,
        &normal,
        &radius,
    );
    assert!(normal.mean().unwrap().abs() < 0.05 && (normal.std(0.0) - 1.0).abs() < 0.05);
    Ok(())
}
