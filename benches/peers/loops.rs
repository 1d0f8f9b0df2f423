//! Loops of small operations, written with no `eval`, where the cost of recording work is what counts.

use std::hint::black_box;

use anygpu::{Device, Result, Tensor};

use crate::{
    harness::{Contender, local, on_device, race, row},
    server::Server,
};

/// Of each loop.
const STEPS: usize = 100;

pub fn run(python: &Server) {
    let compare = |name: &str, request: &str, size: usize, work: fn(usize) -> Result<Tensor>| {
        let found = work(size).and_then(|x| x.abs().sum_all()?.item::<f32>()).unwrap();
        let expected: f32 = python.ask(&format!("result {request} {size}")).parse().unwrap();
        assert!((found / expected - 1.0).abs() < 1e-3, "{name} gives {found}, not {expected}");
        let ours = on_device(move || work(size));
        row(&format!("cpu: {name}"), "NumPy", race([ours, python.contender(request, &[size])]));
    };
    compare(
        "100 RK4 steps of 100 trajectories, as three vectors",
        "lorenz_apart",
        100,
        lorenz_apart,
    );
    compare("100 RK4 steps of 100 trajectories, stacked", "lorenz_stacked", 100, lorenz_stacked);
    compare("100 steps of conjugate gradients, 32 x 32", "poisson", 32, poisson);
    row(
        "cpu: 1,000 additions of 4 x 4",
        "NumPy",
        race([additions(1000), python.contender("additions", &[1000])]),
    );
}

fn additions(count: usize) -> Contender<'static> {
    let [a, b] =
        [1f32, 2.0].map(|x| Tensor::from_vec(vec![x; 16], &[4, 4], &Device::cpu()).unwrap());
    assert_eq!((&a + &b).to_vec::<f32>().unwrap(), [3.0; 16]);
    local(move || (0..count).for_each(|_| drop(black_box((&a + &b).eval().unwrap()))))
}

fn ramp(shape: &[usize]) -> Result<Tensor> {
    let len: usize = shape.iter().product();
    Tensor::from_vec(
        (0..len).map(|at| 1.0 + at as f32 / len as f32).collect(),
        shape,
        &Device::cpu(),
    )
}

fn lorenz(x: &Tensor, y: &Tensor, z: &Tensor) -> [Tensor; 3] {
    [(y - x) * 10.0, x * (28f64 - z) - y, x * y - z * (8.0 / 3.0)]
}

fn runge_kutta<const N: usize>(
    mut state: [Tensor; N],
    slope: impl Fn(&[Tensor; N]) -> Result<[Tensor; N]>,
) -> Result<[Tensor; N]> {
    const TIME: f64 = 0.01;
    for _ in 0..STEPS {
        let ahead = |k: &[Tensor; N], time: f64| std::array::from_fn(|i| &state[i] + &k[i] * time);
        let k1 = slope(&state)?;
        let k2 = slope(&ahead(&k1, TIME / 2.0))?;
        let k3 = slope(&ahead(&k2, TIME / 2.0))?;
        let k4 = slope(&ahead(&k3, TIME))?;
        let sums = std::array::from_fn(|i| &k1[i] + &k2[i] * 2.0 + &k3[i] * 2.0 + &k4[i]);
        state = ahead(&sums, TIME / 6.0);
    }
    Ok(state)
}

fn lorenz_apart(trajectories: usize) -> Result<Tensor> {
    let start = ramp(&[3, trajectories])?;
    let state = [start.at(&[0])?, start.at(&[1])?, start.at(&[2])?];
    Tensor::stack(&runge_kutta(state, |[x, y, z]| Ok(lorenz(x, y, z)))?, 0)
}

fn lorenz_stacked(trajectories: usize) -> Result<Tensor> {
    let slope = |[all]: &[Tensor; 1]| {
        Ok([Tensor::stack(&lorenz(&all.at(&[0])?, &all.at(&[1])?, &all.at(&[2])?), 0)?])
    };
    let [state] = runge_kutta([ramp(&[3, trajectories])?], slope)?;
    Ok(state)
}

/// Solves Poisson's equation on a square grid.
fn poisson(side: usize) -> Result<Tensor> {
    let laplacian = |u: &Tensor| -> Result<Tensor> {
        let mut padded = Tensor::zeros(&[side + 2; 2], u.dtype(), u.device())?;
        padded.assign(&[1, 1], u)?;
        let shifted =
            |row, column| padded.slice(0, row..row + side)?.slice(1, column..column + side);
        Ok(u * 4.0 - shifted(0, 1)? - shifted(2, 1)? - shifted(1, 0)? - shifted(1, 2)?)
    };
    let mut residual = ramp(&[side, side])?;
    let mut x = residual.zeros_like();
    let mut direction = residual.clone();
    let mut size = (&residual * &residual).sum_all()?;
    for _ in 0..STEPS {
        let image = laplacian(&direction)?;
        let step = &size / (&direction * &image).sum_all()?;
        x += &step * &direction;
        residual -= &step * &image;
        let new_size = (&residual * &residual).sum_all()?;
        direction = &residual + &new_size / &size * &direction;
        size = new_size;
    }
    Ok(x)
}
