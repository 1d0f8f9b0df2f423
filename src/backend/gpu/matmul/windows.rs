//! Contractions: the tiled kernels with a loader that reads windows, and the depthwise kernel.

use bytemuck::{Pod, Zeroable, bytes_of};

use super::{
    Gpu,
    launch::{Header, ListedAxes, MatrixParams, Plan},
    product::{Axes, Destination, PaddedAxis, Product},
};
use crate::{
    Result,
    backend::{
        KernelName,
        gpu::{
            planner::{Operand, Piece},
            teams::{MAX_STEPS, STARVED, Teams},
        },
        slices::through_partials,
    },
    layout::{Dims, Layout},
    op::{Chain, Contraction, Convolution},
    shader::builtin::{Access, MatmulForm, MatmulKernel, MatmulOperand, Windows},
    storage::Storage,
};

/// A shorter slice of k would spend too much of its time on writing partial sums.
const MIN_DEPTH: usize = 256;
const MAX_PARTIALS: usize = 1 << 24;
/// A sum that has to be sliced anyway gets slices as short as this, while their results are so few.
const ACCURATE_DEPTH: usize = 512;
const FEW_PARTIALS: usize = 1 << 18;
/// A launch has at most 2 to this power of terms, so that a [`Divisor`] works in 32 bits.
const TERM_BITS: u32 = 15;

/// Divides a term's number by a multiplication and a shift (Granlund and Montgomery, 1994).
#[derive(Clone, Copy)]
struct Divisor {
    multiplier: u32,
    shift: u32,
}

impl Divisor {
    fn new(divisor: u32) -> Self {
        let shift = TERM_BITS + divisor.next_power_of_two().ilog2();
        Self { multiplier: (1u32 << shift).div_ceil(divisor), shift }
    }
}

/// The start of `Windows` in `shaders/matmul_windows.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WindowParams {
    m_sizes: [u32; 4],
    k_sizes: [u32; 4],
    k_multipliers: [u32; 4],
    k_shifts: [u32; 4],
    lhs_m_strides: [u32; 4],
    lhs_k_strides: [u32; 4],
    rhs_k_strides: [u32; 4],
    lhs: MatrixParams,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PaddedAxisParams {
    batch_strides: [u32; 4],
    m_strides: [u32; 4],
    k_strides: [u32; 4],
    start: u32,
    len: u32,
    padding: [u32; 2],
}

/// A contraction whose left operand may reach into padding, which is read as zeros.
struct Windowed {
    product: Contraction,
    padded: Vec<PaddedAxis>,
    /// As [`Operand::lead`].
    lead: usize,
}

impl Windowed {
    fn of_convolution(op: &Convolution) -> Self {
        let input = op.grouped_input();
        let mut windowed = Self { product: op.contraction(&input), padded: Vec::new(), lead: 0 };
        for (axis, slide) in (2..).zip(&op.slides).filter(|(_, slide)| slide.is_padded()) {
            // In an input that has strides along this axis alone, addresses are coordinates.
            let strides = (0..input.rank()).map(|other| usize::from(other == axis)).collect();
            let along = Layout { shape: input.shape.clone(), strides, offset: 0 };
            windowed.padded.push(PaddedAxis {
                coordinates: op.contraction(&along).lhs.layout,
                inside: slide.before..slide.before + slide.input,
            });
            windowed.lead += slide.before * input.strides[axis];
        }
        windowed
    }

    /// With as few axes as its operands and an epilogue's inputs allow.
    fn coalesced(mut self, epilogue: &Chain) -> Self {
        let output = &self.product.output;
        let mut inputs =
            Vec::from_iter(epilogue.inputs.iter().flat_map(|input| input.layout.compose(output)));
        let coordinates = self.padded.iter_mut().map(|axis| &mut axis.coordinates);
        self.product.coalesce(coordinates.chain(&mut inputs));
        self
    }

    fn boxed<'a>(&'a self, to: Destination<'a>) -> Product<'a> {
        let Contraction { lhs, rhs, output, column, .. } = &self.product;
        let lhs = Operand { lead: self.lead, ..Operand::new(&lhs.storage, lhs.layout.clone()) };
        let rhs = Operand::new(&rhs.storage, rhs.layout.clone());
        let axes = Axes { m: 1, n: *column, k: column + 1 };
        Product::new([lhs, rhs], output.clone(), axes, to).with_windows(&self.padded)
    }
}

pub(in crate::backend::gpu) fn fuses_into_convolution(op: &Convolution, epilogue: &Chain) -> bool {
    let output = Windowed::of_convolution(op).coalesced(epilogue).product.output;
    epilogue.inputs.iter().all(|input| input.layout.compose(&output).is_some())
}

impl Gpu {
    pub(in crate::backend::gpu) fn convolve(
        &self,
        op: &Convolution,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        self.multiply_windows(&Windowed::of_convolution(op).coalesced(epilogue), epilogue, outputs)
    }

    pub(in crate::backend::gpu) fn contract(
        &self,
        product: &Contraction,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        let windowed = Windowed { product: product.clone(), padded: Vec::new(), lead: 0 };
        self.multiply_windows(&windowed.coalesced(epilogue), epilogue, outputs)
    }

    fn multiply_windows(
        &self,
        windowed: &Windowed,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        let whole = windowed.boxed(Destination::Outputs { epilogue, outputs });
        let size = whole.size();
        let (plan, busy) = if windowed.product.is_depthwise {
            let teams = Teams::single(&self.tuning.limits());
            let form = MatmulForm::Depthwise { workgroup: teams.workgroup as u32 };
            (Plan { form, teams, max_depth: MAX_STEPS }, STARVED / teams.workgroup)
        } else {
            let plan = self.plan_tiles(&whole)?;
            let max_depth = plan.max_depth.min(1 << TERM_BITS);
            (Plan { max_depth, ..plan }, self.tuning.busy_workgroups())
        };
        // A weight's gradient has few tiles, and a very long k.
        let workgroups: usize = plan.workgroups(size).iter().product();
        let to_fill = (busy / workgroups).min(size.k / MIN_DEPTH);
        let to_be_accurate = match size.k > plan.max_depth {
            true => (size.k / ACCURATE_DEPTH).min(FEW_PARTIALS / size.outputs()),
            false => 1,
        };
        let wanted = to_fill.max(to_be_accurate).max(size.k.div_ceil(plan.max_depth));
        let slices = wanted.min(MAX_PARTIALS / size.outputs()).max(1);
        // Where the outermost axis has too few entries, each is a slice, and the next axis is sliced too.
        let inner = &whole.shape()[whole.axes.k..];
        let axis = usize::from(inner.len() > 1 && slices >= 2 * inner[0]);
        let outer = if axis == 1 { inner[0] } else { 1 };
        let len = inner[axis];
        // Slices of the innermost axis start on whole packs.
        let unit = if axis + 1 == inner.len() { 8 } else { 1 };
        let depth = len.div_ceil(slices / outer).next_multiple_of(unit).min(len);
        let count = len.div_ceil(depth);
        if outer * count == 1
            && let Some(kernel) = self.launch_finished(&whole, plan)?
        {
            return Ok(kernel);
        }
        let dtype = whole.dtype.wide();
        drop(whole);

        through_partials(self, dtype, outer * count, epilogue, outputs, |partials| {
            let launch = |slices| {
                let mut sums = windowed.boxed(Destination::Partials(partials));
                if axis == 1 {
                    sums = sums.sliced(0, 0..outer, 1, size.outputs());
                }
                self.launch_sums(&sums.sliced(axis, slices, depth, outer * size.outputs()), plan)
            };
            let kernel = launch(0..len / depth)?;
            if !len.is_multiple_of(depth) {
                launch(len / depth..count)?;
            }
            Ok(kernel)
        })
    }
}

/// Turns a launch that was described as a plain product into one over windows. Returns the bytes of `Windows`.
pub(super) fn describe(
    product: &Product<'_>,
    piece: &Piece<'_, '_>,
    listed: &ListedAxes,
    header: &mut Header,
    kernel: &mut MatmulKernel,
) -> Vec<u8> {
    let ListedAxes { batch, m, k } = listed;
    let parts = product.parts(piece.operands);
    let shape = piece.shape();
    let k_sizes = piece.sizes(k);
    let k_strides = |operand: &Operand<'_>| {
        let own = operand.strides(k);
        std::array::from_fn(|axis| match axis.checked_sub(1) {
            Some(inner) if axis < k.len() => {
                own[axis].wrapping_sub(own[inner].wrapping_mul(k_sizes[inner]))
            }
            _ => own[axis],
        })
    };
    let divisors = [0, 1, 2, 3].map(|axis| Divisor::new(k_sizes[..axis].iter().product()));
    let windows = WindowParams {
        m_sizes: piece.sizes(m),
        k_sizes,
        k_multipliers: divisors.map(|divisor| divisor.multiplier),
        k_shifts: divisors.map(|divisor| divisor.shift),
        lhs_m_strides: parts.lhs.strides(m),
        lhs_k_strides: k_strides(parts.lhs),
        rhs_k_strides: k_strides(parts.rhs),
        lhs: header.lhs,
    };
    let mut bytes = bytes_of(&windows).to_vec();
    for (coordinates, inside) in parts.coordinates.iter().zip(product.windows.iter().flatten()) {
        let within_piece = |end: usize| {
            end.saturating_sub(coordinates.layout.offset).min(u32::MAX as usize) as u32
        };
        bytes.extend_from_slice(bytes_of(&PaddedAxisParams {
            batch_strides: coordinates.strides(batch),
            m_strides: coordinates.strides(m),
            k_strides: k_strides(coordinates),
            start: within_piece(inside.start),
            len: within_piece(inside.end) - within_piece(inside.start),
            padding: [0; 2],
        }));
    }
    // An array may not be empty.
    bytes.resize(bytes.len().max(size_of::<WindowParams>() + size_of::<PaddedAxisParams>()), 0);

    let rows = product.axes.size(shape).m as u32;
    let periods = [0, 1, 2, 3]
        .map(|axis| header.batches[..axis].iter().fold(rows, |all, &size| all.wrapping_mul(size)));
    header.lhs = MatrixParams {
        batch_strides: periods,
        outer_stride: 1,
        inner_stride: 1,
        outer_len: rows,
        offset: 0,
    };

    let n = &Dims::from_iter([product.axes.n]);
    let width = kernel.form.width();
    let is_depthwise = matches!(kernel.form, MatmulForm::Depthwise { .. });
    let reading =
        |operand: &Operand<'_>, own: &mut MatmulOperand, outer, padded: &[Operand<'_>]| {
            let along: &Dims = match (is_depthwise, own.along_k) {
                (true, _) => n,
                (false, true) => k,
                (false, false) => outer,
            };
            let is_even = (along.len() == 1 || shape[along[0]].is_multiple_of(width))
                && padded.iter().all(|coordinates| coordinates.stride(along[0]) == 0);
            own.access = if is_even { operand.access(along[0], width) } else { Access::Elements };
            is_even
        };
    let is_even = [
        reading(parts.lhs, &mut kernel.lhs, m, parts.coordinates),
        reading(parts.rhs, &mut kernel.rhs, n, &[]),
    ];
    // The mask is worth making only where it is kept through the loop over k.
    let has_tap_mask = matches!(kernel.form, MatmulForm::Tiled(tiles) if tiles.is_cooperative())
        && is_even[0]
        && !parts.coordinates.is_empty()
        && parts.coordinates.iter().all(|coordinates| coordinates.stride(k[0]) == 0)
        && k_sizes[1..].iter().product::<u32>() <= u32::BITS;
    kernel.windows = Some(Windows {
        has_tap_mask,
        m_axes: m.len() as u32,
        k_axes: k.len() as u32,
        padded_axes: parts.coordinates.len() as u32,
        is_rhs_flat: windows.rhs_k_strides[1..] == [0; 3],
        is_even,
    });
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divisor_is_exact_for_every_term() {
        for divisor in (1..300).chain([4095, 4096, 4097, 32_767, 32_768]) {
            let Divisor { multiplier, shift } = Divisor::new(divisor);
            assert!((0..1 << TERM_BITS).all(|k: u32| (k * multiplier) >> shift == k / divisor));
        }
    }
}
