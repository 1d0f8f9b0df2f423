//! A light harness: contenders take turns, so that a noisy machine slows them alike.

use std::time::{Duration, Instant};

use anygpu::{Device, Tensor};

const ROUNDS: usize = 5;
const TURN: Duration = Duration::from_millis(200);

/// Threads that spin after their work, as OpenBLAS's do, would slow the next contender.
const REST: Duration = Duration::from_millis(150);

/// Works for about some time, and gives the median seconds of one run.
pub type Contender<'a> = Box<dyn FnMut(Duration) -> f64 + 'a>;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The first run is not timed.
pub fn local<'a, T>(mut work: impl FnMut() -> T + 'a) -> Contender<'a> {
    work();
    Box::new(move |turn| {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || start.elapsed() < turn {
            let run = Instant::now();
            std::hint::black_box(work());
            times.push(run.elapsed().as_secs_f64());
        }
        median(times)
    })
}

/// Evaluates and synchronises inside the timing.
pub fn on_device<'a>(work: impl Fn() -> anygpu::Result<Tensor> + 'a) -> Contender<'a> {
    local(move || work().and_then(|result| result.eval()?.device().sync()).unwrap())
}

/// The median seconds of each.
pub fn race<const N: usize>(contenders: [Contender<'_>; N]) -> [f64; N] {
    take_turns(contenders, ROUNDS, TURN, REST)
}

/// For a table of hundreds, in which no contender leaves threads spinning.
#[allow(dead_code, reason = "not every benchmark has one")]
pub fn race_briefly<const N: usize>(contenders: [Contender<'_>; N], turn: Duration) -> [f64; N] {
    take_turns(contenders, 3, turn, Duration::ZERO)
}

fn take_turns<const N: usize>(
    mut contenders: [Contender<'_>; N],
    rounds: usize,
    length: Duration,
    rest: Duration,
) -> [f64; N] {
    let mut turn = |index: usize| {
        std::thread::sleep(rest);
        contenders[index](length)
    };
    let rounds: Vec<[f64; N]> = (0..rounds).map(|_| std::array::from_fn(&mut turn)).collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()))
}

/// Whether the command line asks for a section. With no names it asks for all.
pub fn wants(section: &str) -> bool {
    let names: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    names.is_empty() || names.iter().any(|name| name == section)
}

pub fn heading() {
    println!("| Work | Peer | anygpu, ms | Peer, ms | Speed ratio |\n|---|---|--:|--:|--:|");
}

/// Prints a row, and returns how many times faster we are.
pub fn row(work: &str, peer: &str, [ours, theirs]: [f64; 2]) -> f64 {
    println!(
        "| {work} | {peer} | {:.3} | {:.3} | {:.2} |",
        1e3 * ours,
        1e3 * theirs,
        theirs / ours
    );
    theirs / ours
}

pub fn geometric_mean(work: &str, peer: &str, ratios: &[f64]) {
    println!(
        "| {work}, geometric mean | {peer} | | | {:.2} |",
        ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
    );
}

pub fn random(shape: &[usize], seed: u64, device: &Device) -> Tensor {
    Tensor::normal(shape, seed, &Device::cpu()).unwrap().eval().unwrap().to(device).unwrap()
}

/// Compares some of a result's values with a formula in f64, which gives the value and its scale.
pub fn check(result: &Tensor, expected: impl Fn(usize) -> [f64; 2]) {
    let values = result.to_vec::<f32>().unwrap();
    for at in (0..values.len()).rev().step_by(values.len().div_ceil(200) | 1) {
        let [value, scale] = expected(at);
        assert!(
            (f64::from(values[at]) - value).abs() <= 1e-5 * scale + 1e-6,
            "element {at} is {}, not {value}",
            values[at]
        );
    }
}

fn doubles(tensor: &Tensor) -> Vec<f64> {
    tensor.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect()
}

pub fn check_product(a: &Tensor, b: &Tensor, product: &Tensor) {
    let (k, n, a, b) = (a.shape()[1], b.shape()[1], doubles(a), doubles(b));
    check(product, |at| {
        (0..k)
            .map(|inner| a[at / n * k + inner] * b[inner * n + at % n])
            .fold([0.0; 2], |[sum, scale], term| [sum + term, scale + term.abs()])
    });
}

// Each of these checks its result, and then gives the contender.

pub fn matmul([m, k, n]: [usize; 3], device: &Device) -> Contender<'static> {
    product(random(&[m, k], 1, device), random(&[k, n], 2, device))
}

pub fn product(a: Tensor, b: Tensor) -> Contender<'static> {
    check_product(&a, &b, &a.matmul(&b).unwrap());
    on_device(move || a.matmul(&b))
}

pub fn chain(len: usize, device: &Device) -> Contender<'static> {
    let inputs = [1, 2, 3].map(|seed| random(&[len], seed, device));
    let [a, b, c] = inputs.each_ref().map(doubles);
    let work = move || {
        let [a, b, c] = &inputs;
        (a * b + c).tanh() * 0.5 + a
    };
    check(&work(), |at| [(a[at] * b[at] + c[at]).tanh() * 0.5 + a[at], 1.0]);
    on_device(move || Ok(work()))
}

pub fn softmax(side: usize, device: &Device) -> Contender<'static> {
    let x = random(&[side, side], 1, device);
    let values = doubles(&x);
    check(&x.softmax(1).unwrap(), |at| {
        [values[at].exp() / values[at / side * side..][..side].iter().map(|x| x.exp()).sum::<f64>();
            2]
    });
    on_device(move || x.softmax(1))
}

pub fn sum(len: usize, device: &Device) -> Contender<'static> {
    let x = random(&[len], 1, device);
    check(&x.sum_all().unwrap(), |_| [doubles(&x).iter().sum(), len as f64]);
    on_device(move || x.sum_all())
}
