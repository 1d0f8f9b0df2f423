//! LU and Cholesky factorisations, and the solvers.

use std::cmp::Ordering;

use bytemuck::cast_slice_mut;
use faer::{
    Mat, MatMut, Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{cholesky::llt, lu::partial_pivoting, triangular_solve},
    prelude::*,
    traits::math_utils::{abs1, from_f64, from_real, is_nan, real, recip, zero},
};

use super::{
    Matrices, OutOfMemory, Outcome, Task,
    matrices::{Scalar, scratch, store, store_with, zeros},
};

/// The factors of one matrix after another.
struct Lu<T> {
    factors: Mat<T>,
    order: Vec<u32>,
    inverse_order: Vec<u32>,
    exchanges: usize,
    scratch: MemBuffer,
    parallelism: Par,
}

impl<T: Scalar> Lu<T> {
    fn new(task: &Task<'_>) -> Result<Self, OutOfMemory> {
        let (Matrices { rows, columns, .. }, parallelism) = (task.inputs[0], task.parallelism());
        let needed = partial_pivoting::factor::lu_in_place_scratch::<u32, T>(
            rows,
            columns,
            parallelism,
            Default::default(),
        );
        Ok(Self {
            factors: zeros(rows, columns)?,
            order: vec![0; rows],
            inverse_order: vec![0; rows],
            exchanges: 0,
            scratch: scratch(needed)?,
            parallelism,
        })
    }

    /// Returns whether no pivot is zero. If one is, `faer` has divided by it.
    fn factorize(&mut self, source: &Matrices<'_>, matrix: usize) -> bool {
        source.load(matrix, &mut self.factors);
        let (info, _) = partial_pivoting::factor::lu_in_place(
            self.factors.as_mut(),
            &mut self.order,
            &mut self.inverse_order,
            self.parallelism,
            MemStack::new(&mut self.scratch),
            Default::default(),
        );
        self.exchanges = info.transposition_count;
        (0..source.columns).all(|step| self.factors[(step, step)] != zero())
    }

    /// The factors of a singular matrix, from which its determinant's gradient is computed.
    fn factorize_singular(&mut self, source: &Matrices<'_>, matrix: usize) {
        source.load(matrix, &mut self.factors);
        let mut a = self.factors.as_mut();
        self.order.iter_mut().zip(0..).for_each(|(row, number)| *row = number);
        self.exchanges = 0;
        for step in 0..a.ncols() {
            let larger = |best: usize, row: usize| {
                let entry = &a[(row, step)];
                if is_nan(entry) || abs1(entry) > abs1(&a[(best, step)]) { row } else { best }
            };
            let pivot = (step..a.nrows()).fold(step, larger);
            if pivot != step {
                faer::perm::swap_rows_idx(a.rb_mut(), step, pivot);
                self.order.swap(step, pivot);
                self.exchanges += 1;
            }
            if a[(step, step)] != zero() {
                let (top_left, top, left, rest) = a.rb_mut().split_at_mut(step + 1, step + 1);
                let mut factors = left.col_mut(step);
                factors *= Scale(recip(&top_left[(step, step)]));
                let (row, minus_one) = (top.rb().row(step).as_mat(), from_f64::<T>(-1.0));
                faer::linalg::matmul::matmul(
                    rest,
                    faer::Accum::Add,
                    factors.as_mat(),
                    row,
                    minus_one,
                    Par::Seq,
                );
            }
        }
    }
}

pub(super) fn lu<T: Scalar>(task: Task<'_>) -> Outcome {
    let (mut lu, source) = (Lu::<T>::new(&task)?, &task.inputs[0]);
    task.for_each(|matrix, [factors, order, sign]| {
        if !lu.factorize(source, matrix) {
            lu.factorize_singular(source, matrix);
        }
        store(&lu.factors, factors);
        cast_slice_mut(order).copy_from_slice(&lu.order);
        cast_slice_mut::<u8, T::Real>(sign)[0] =
            from_f64(if lu.exchanges % 2 == 0 { 1.0 } else { -1.0 });
        true
    })
}

pub(super) fn solve<T: Scalar>(task: Task<'_>) -> Outcome {
    let (mut lu, source, sides) = (Lu::<T>::new(&task)?, &task.inputs[0], &task.inputs[1]);
    let (mut given, mut x) =
        (zeros::<T>(sides.rows, sides.columns)?, zeros::<T>(sides.rows, sides.columns)?);
    task.for_each(|matrix, [solution, ..]| {
        let is_regular = lu.factorize(source, matrix);
        sides.load(matrix, &mut given);
        for column in 0..sides.columns {
            for (value, &row) in x.col_as_slice_mut(column).iter_mut().zip(&lu.order) {
                *value = given[(row as usize, column)];
            }
        }
        triangular_solve::solve_unit_lower_triangular_in_place(
            lu.factors.as_ref(),
            x.as_mut(),
            lu.parallelism,
        );
        triangular_solve::solve_upper_triangular_in_place(
            lu.factors.as_ref(),
            x.as_mut(),
            lu.parallelism,
        );
        store(&x, solution);
        is_regular
    })
}

pub(super) fn solve_triangular<T: Scalar>(
    task: Task<'_>,
    is_upper: bool,
    has_unit_diagonal: bool,
) -> Outcome {
    let (source, sides, parallelism) = (&task.inputs[0], &task.inputs[1], task.parallelism());
    let (mut a, mut x) =
        (zeros::<T>(source.rows, source.columns)?, zeros::<T>(sides.rows, sides.columns)?);
    let solve: fn(MatRef<'_, T>, MatMut<'_, T>, Par) = match (is_upper, has_unit_diagonal) {
        (true, true) => {
            |a, x, par| triangular_solve::solve_unit_upper_triangular_in_place(a, x, par)
        }
        (true, false) => |a, x, par| triangular_solve::solve_upper_triangular_in_place(a, x, par),
        (false, true) => {
            |a, x, par| triangular_solve::solve_unit_lower_triangular_in_place(a, x, par)
        }
        (false, false) => |a, x, par| triangular_solve::solve_lower_triangular_in_place(a, x, par),
    };
    task.for_each(|matrix, [solution, ..]| {
        source.load(matrix, &mut a);
        sides.load(matrix, &mut x);
        solve(a.as_ref(), x.as_mut(), parallelism);
        store(&x, solution);
        true
    })
}

pub(super) fn cholesky<T: Scalar>(task: Task<'_>) -> Outcome {
    let (source, parallelism) = (&task.inputs[0], task.parallelism());
    let mut a = zeros::<T>(source.rows, source.rows)?;
    let mut scratch = scratch(llt::factor::cholesky_in_place_scratch::<T>(
        source.rows,
        parallelism,
        Default::default(),
    ))?;
    task.for_each(|matrix, [factor, ..]| {
        source.load(matrix, &mut a);
        let stack = MemStack::new(&mut scratch);
        let outcome = llt::factor::cholesky_in_place(
            a.as_mut(),
            Default::default(),
            parallelism,
            stack,
            Default::default(),
        );
        store_with(&a, factor, |entry, row, column| match column.cmp(&row) {
            Ordering::Less => entry,
            Ordering::Equal => from_real(&real(&entry)),
            Ordering::Greater => zero(),
        });
        outcome.is_ok()
    })
}
