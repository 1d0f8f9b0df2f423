//! The QR factorisation, from `faer`'s Householder reflections.
//!
//! Its own `qr_in_place` takes a column for dependent where less than `16 * rows * epsilon` of it is left, and
//! drops that rest. In f32 the error is then 2% at 10,000 rows, where LAPACK's is a few epsilons.

use faer::{
    Conj, Par,
    dyn_stack::MemStack,
    linalg::{householder, qr::no_pivoting::factor::recommended_block_size},
    prelude::*,
    traits::math_utils::{from_real, one, zero},
};

use super::{
    Outcome, Task,
    matrices::{Scalar, scratch, store, store_with, zeros},
};

pub(super) fn qr<T: Scalar>(task: Task<'_>, columns: usize) -> Outcome {
    let (source, parallelism) = (&task.inputs[0], task.parallelism());
    let (rows, steps) = (source.rows, source.rows.min(source.columns));
    let block = recommended_block_size::<T>(rows, source.columns);
    let mut a = zeros::<T>(rows, source.columns)?;
    let mut factors = zeros::<T>(block, steps)?;
    let mut q = zeros::<T>(rows, columns)?;
    let widest = columns.max(source.columns);
    let mut scratch = scratch(
        householder::apply_block_householder_on_the_left_in_place_scratch::<T>(rows, block, widest),
    )?;
    task.for_each(|matrix, [q_output, r_output, _]| {
        let stack = MemStack::new(&mut scratch);
        let blocks = (0..steps).step_by(block).map(|start| (start, block.min(steps - start)));
        source.load(matrix, &mut a);
        for (start, width) in blocks.clone() {
            let factor = factors.submatrix_mut(0, start, width, width);
            reflect_panel(a.get_mut(start.., start..), factor, parallelism, stack);
        }
        store_with(&a, r_output, |entry, row, column| if column >= row { entry } else { zero() });

        q.fill(zero());
        q.diagonal_mut().fill(one());
        for (start, width) in blocks.rev() {
            householder::apply_block_householder_on_the_left_in_place_with_conj(
                a.get(start.., start..start + width),
                factors.submatrix(0, start, width, width),
                Conj::No,
                q.get_mut(start.., start..),
                parallelism,
                stack,
            );
        }
        store(&q, q_output);
        true
    })
}

/// Makes as many of the first columns triangular as `factor` has, and reflects the other columns likewise. The
/// reflections are left below the diagonal and in `factor`, as `faer` keeps them.
fn reflect_panel<T: Scalar>(
    a: MatMut<'_, T>,
    mut factor: MatMut<'_, T>,
    parallelism: Par,
    stack: &mut MemStack,
) {
    let width = factor.ncols();
    let (mut panel, rest) = a.split_at_col_mut(width);
    if width == 1 {
        let (mut head, tail) = panel.rb_mut().col_mut(0).split_at_row_mut(1);
        factor[(0, 0)] = from_real(&householder::make_householder_in_place(&mut head[0], tail).tau);
    } else {
        let half = width / 2;
        reflect_panel(panel.rb_mut(), factor.rb_mut().get_mut(..half, ..half), parallelism, stack);
        reflect_panel(
            panel.rb_mut().get_mut(half.., half..),
            factor.rb_mut().get_mut(half.., half..),
            parallelism,
            stack,
        );
        householder::upgrade_householder_factor(factor.rb_mut(), panel.rb(), width, 1, parallelism);
    }
    if rest.ncols() > 0 {
        householder::apply_block_householder_transpose_on_the_left_in_place_with_conj(
            panel.rb(),
            factor.rb(),
            Conj::Yes,
            rest,
            parallelism,
            stack,
        );
    }
}
