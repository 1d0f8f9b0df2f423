//! Many products of tiny matrices, each of which stays in registers.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{bf16, f16};

use super::real::Real;
use crate::{
    DType,
    backend::cpu::parallel,
    layout::{Layout, Run},
    op::{Matmul, MatmulSize},
    storage::Storage,
};

/// Products in a task.
const TASK: usize = 2048;

pub(in crate::backend::cpu) fn suits(product: &Matmul) -> bool {
    let MatmulSize { batches, m, k, n } = product.size();
    batches >= 16 && m <= 16 && k.max(n) <= 4
}

pub(super) fn multiply(product: &Matmul, output: &mut Storage) {
    let output = output.host_bytes_mut();
    match product.dtype() {
        DType::F64 => run(product, cast_slice_mut(output), |x: f64| x),
        DType::F16 => run(product, cast_slice_mut(output), f16::to_f32),
        DType::BF16 => run(product, cast_slice_mut(output), bf16::to_f32),
        _ => run(product, cast_slice_mut(output), |x: f32| x),
    }
}

/// One of the operands: its values, and the strides of a matrix's rows and columns.
#[derive(Clone, Copy)]
struct Operand<'a, M> {
    values: &'a [M],
    strides: [usize; 2],
    starts: Run,
}

fn run<M: Pod, T: Real>(product: &Matmul, output: &mut [T], widen: impl Fn(M) -> T + Copy + Sync) {
    let MatmulSize { batches, m, k, n } = product.size();
    let axes = product.output.rank() - 2;
    let views = [&product.lhs, &product.rhs];
    let starts: [Layout; 2] = views.map(|view| view.layout.select_axes(0..axes));
    let tasks =
        output[product.output.offset..][..batches * m * n].chunks_mut(TASK * m * n).enumerate();
    parallel::for_each(
        parallel::threads_for(batches, TASK),
        tasks,
        || (),
        |(), (number, mut out)| {
            let batches = number * TASK..number * TASK + out.len() / (m * n);
            for (left, right) in starts[0].runs(batches.clone()).zip(starts[1].runs(batches)) {
                let [lhs, rhs] =
                    [(views[0], left), (views[1], right)].map(|(view, starts)| Operand {
                        values: cast_slice(view.storage.host_bytes()),
                        strides: [view.layout.strides[axes], view.layout.strides[axes + 1]],
                        starts,
                    });
                let out = out.split_off_mut(..left.len * m * n).expect("each batch has its place");
                macro_rules! with_depth {
                    ($k:literal) => {
                        match n {
                            1 => products::<M, T, $k, 1>(lhs, rhs, out, widen),
                            2 => products::<M, T, $k, 2>(lhs, rhs, out, widen),
                            3 => products::<M, T, $k, 3>(lhs, rhs, out, widen),
                            _ => products::<M, T, $k, 4>(lhs, rhs, out, widen),
                        }
                    };
                }
                match k {
                    1 => with_depth!(1),
                    2 => with_depth!(2),
                    3 => with_depth!(3),
                    _ => with_depth!(4),
                }
            }
        },
    );
}

fn products<M: Pod, T: Real, const K: usize, const N: usize>(
    lhs: Operand<'_, M>,
    rhs: Operand<'_, M>,
    out: &mut [T],
    widen: impl Fn(M) -> T,
) {
    let rows = out.as_chunks_mut::<N>().0;
    let m = rows.len() / lhs.starts.len;
    for (batch, rows) in rows.chunks_exact_mut(m).enumerate() {
        let [a, b] =
            [lhs, rhs].map(|own| &own.values[own.starts.offset + batch * own.starts.stride..]);
        let b: [[T; N]; K] = std::array::from_fn(|k| {
            std::array::from_fn(|column| widen(b[k * rhs.strides[0] + column * rhs.strides[1]]))
        });
        for (row, out) in rows.iter_mut().enumerate() {
            let mut sums = [T::zeroed(); N];
            for (k, b) in b.iter().enumerate() {
                let factor = widen(a[row * lhs.strides[0] + k * lhs.strides[1]]);
                for column in 0..N {
                    sums[column] += factor * b[column];
                }
            }
            *out = sums;
        }
    }
}
