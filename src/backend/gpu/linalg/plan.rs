//! Fits a factorisation to a kernel: where its matrices are kept, and how many invocations share each.

use crate::{
    backend::gpu::{Gpu, teams::Teams},
    op::{Linalg, Method, Routine},
    shader::builtin::{Algorithm, LinalgKernel},
};

/// A tile has room for a matrix of 64x64 with one right-hand side, if that is within these bytes.
const TILE_ELEMENTS: usize = 64 * 65;
const WORKGROUP_BYTES: usize = 32 << 10;

/// What Jacobi's flags take, with padding.
const FLAG_BYTES: usize = 64;

/// The widest panel, and the largest triangle. Beyond this the work is better done by products.
const PANEL: usize = 32;

/// One invocation finds all the eigenvalues of a general matrix.
const MAX_EIG: usize = 12;

/// As in `shaders/linalg/jacobi.wgsl`.
const MAX_SWEEPS: usize = 30;

/// The most steps of an invocation's loops. lavapipe 22 ends them silently at 65,535.
const MAX_LOOP_STEPS: usize = 60_000;

pub(in crate::backend::gpu) struct Plan {
    pub kernel: LinalgKernel,
    /// As in `shaders/linalg/params.wgsl`.
    pub extra: usize,
    pub lanes_across: usize,
    pub lanes_down: usize,
    pub tile_stride: usize,
    pub tile_share: usize,
}

impl Plan {
    pub fn workgroups(&self, matrices: usize, sides: usize) -> usize {
        let each = if self.kernel.algorithm == Algorithm::Triangular {
            sides
        } else {
            self.lanes_across * self.lanes_down
        };
        (matrices * each).div_ceil(self.kernel.workgroup as usize)
    }

    /// A bound on the steps of each invocation's loops.
    fn loop_steps(&self, [m, n]: [usize; 2]) -> usize {
        let (across, down) = (self.lanes_across, self.lanes_down);
        let pass = (n + self.extra).div_ceil(across) * (2 * m.div_ceil(down) + 2 * down + 2);
        let triangularize = (m.min(n) + 1) * (2 * pass + 3 * (across + down));
        let rotate = 2 * n.div_ceil(2 * across) * (m.div_ceil(down) + 2)
            + n.div_ceil(2 * down) * (n.div_ceil(across) + 2);
        match self.kernel.algorithm {
            Algorithm::Eigh { .. } => MAX_SWEEPS * n * (rotate + 4),
            Algorithm::Svd { .. } => MAX_SWEEPS * n * (rotate + m + 4) + triangularize,
            _ => triangularize,
        }
    }
}

impl Gpu {
    /// `None` for matrices that are too large for one launch.
    pub(in crate::backend::gpu) fn plan_linalg(&self, op: &Linalg) -> Option<Plan> {
        let [m, n] = op.matrix();
        // With the rows and columns that a matrix takes in the tile.
        let (algorithm, extra, [rows, columns]) = match op.method {
            Method::Whole(Routine::SolveTriangular { .. }) => {
                (Algorithm::Triangular, op.sides(), [0, 0])
            }
            Method::Whole(Routine::Lu) => (Algorithm::Lu, 0, [m, n]),
            Method::Whole(Routine::Solve) => (Algorithm::Solve, op.sides(), [m, n + op.sides()]),
            Method::Whole(Routine::Cholesky) => (Algorithm::Cholesky, 0, [m, n]),
            Method::Whole(Routine::Qr { columns }) => (Algorithm::Qr, columns, [m, n + columns]),
            Method::Reflections => (Algorithm::Qr, 0, [m, n]),
            Method::Whole(Routine::Eigh { has_vectors }) => {
                let vectors = if has_vectors { n } else { 0 };
                (Algorithm::Eigh { has_vectors }, vectors, [n + 1, n + vectors])
            }
            Method::Whole(Routine::Svd { columns }) => {
                let beside = if columns > 0 { columns.max(2 * n) } else { n };
                (Algorithm::Svd { has_vectors: columns > 0 }, columns, [m + 1, n + beside])
            }
            Method::Whole(Routine::Eig) if n <= MAX_EIG => (Algorithm::Eig, n, [n + 1, 2 * n]),
            Method::Whole(Routine::Eig) => return None,
        };
        if !self.binds_matrices(op) {
            return None;
        }

        let limits = self.tuning.limits();
        let workgroup = Teams::single(&limits).workgroup;
        let kernel =
            LinalgKernel { algorithm, number: op.number, workgroup: workgroup as u32, tile: 0 };
        // An odd stride spreads a column over the banks.
        let tile_stride = columns | 1;
        let tile_share = rows.checked_mul(tile_stride)?;
        let lanes_across = n.next_power_of_two().min(PANEL).min(workgroup);
        let mut plan = Plan {
            kernel,
            extra,
            lanes_across,
            lanes_down: workgroup / lanes_across,
            tile_stride,
            tile_share,
        };
        if algorithm == Algorithm::Triangular {
            return (n <= PANEL).then_some(plan);
        }

        let bytes =
            (limits.max_workgroup_bytes as usize).min(WORKGROUP_BYTES).checked_sub(FLAG_BYTES)?;
        let tile =
            (bytes / algorithm.scalar(op.number).size()).checked_sub(workgroup)?.min(TILE_ELEMENTS);
        if op.method != Method::Reflections && tile_share <= tile {
            plan.kernel.tile = tile as u32;
            let teams = 1 << (tile / tile_share).min(plan.lanes_down).ilog2();
            plan.lanes_down /= teams;
        } else if n > PANEL
            || !matches!(op.method, Method::Whole(Routine::Lu) | Method::Reflections)
        {
            return None;
        }
        (plan.loop_steps([m, n]) <= MAX_LOOP_STEPS).then_some(plan)
    }

    /// Whether a window holds each dense matrix, or one column of a triangular system's sides.
    fn binds_matrices(&self, op: &Linalg) -> bool {
        let [m, n] = op.matrix();
        let fits = |parts: usize| parts <= self.planner.max_span(op.number.real().size());
        let holds_outputs = match op.method {
            Method::Whole(Routine::SolveTriangular { .. }) => {
                fits(((n - 1) * op.sides() + 1) * op.parts())
            }
            _ => op.outputs().into_iter().all(|output| fits(output.parts())),
        };
        holds_outputs && fits(m * n * op.parts())
    }
}
