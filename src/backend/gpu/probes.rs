//! Checks at first use, of features that a driver may offer and yet get wrong.

use std::sync::Arc;

use half::{bf16, f16};

use super::Gpu;
use crate::{
    Api, DType, Error, Result,
    backend::{Backend, KernelName, reads::read_whole},
    layout::Layout,
    op::{Chain, Elementwise, Matmul, MatmulSize, Op, Reduce, Reduction, View},
    shader::builtin::{F16Mode, Tiles},
    storage::{HostBuffer, Storage},
};

/// A kernel on the matrix units, as far as a check tells them apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct MatrixUse {
    tiles: Tiles,
    dtype: DType,
    /// Of the left operand, and the right one.
    is_transposed: [bool; 2],
}

impl Gpu {
    pub(super) fn f16_mode(&self) -> Result<F16Mode> {
        if let Some(&known) = self.f16_mode.get() {
            return Ok(known);
        }
        let mode = self.find_f16_mode()?;
        Ok(*self.f16_mode.get_or_init(|| mode))
    }

    /// WGSL lets a device round either way and drop subnormals, so neither is worth a warning.
    fn find_f16_mode(&self) -> Result<F16Mode> {
        if !self.stream.capabilities.can_wait {
            return Ok(F16Mode::Integer);
        }
        let device = &self.stream.info;
        if unless_refused(self.probe(F16Mode::Native).f16_errors())?
            .is_ok_and(|errors| errors.is_empty())
        {
            return Ok(F16Mode::Native);
        }
        let errors = self.probe(F16Mode::NativeDecode).f16_errors();
        if errors.as_ref().is_ok_and(Vec::is_empty) {
            log::debug!("{device} does not round f16 to nearest, so anygpu rounds with integers");
            return Ok(F16Mode::NativeDecode);
        }
        let is_subnormal = |x: &f32| x.abs() < f16::MIN_POSITIVE.to_f32();
        let is_allowed = errors.map(|errors| errors.iter().all(is_subnormal));
        if self.has_passed("conversions of f16", "integer arithmetic", is_allowed)? {
            log::debug!("{device} drops subnormal f16, so anygpu converts with integers");
        }
        Ok(F16Mode::Integer)
    }

    /// How many bits of an invocation's number a shuffle can change, if the device has shuffles worth using.
    pub(super) fn shuffle_bits(&self) -> Result<Option<u32>> {
        if let Some(&known) = self.shuffle_bits.get() {
            return Ok(known);
        }
        let offered =
            self.stream.capabilities.shuffle_lanes.filter(|&lanes| lanes >= 8).map(u32::ilog2);
        // Only CUDA promises that a subgroup's lanes are neighbouring invocations.
        let is_trusted = self.stream.info.api == Api::Cuda
            || (offered.is_some() && self.stream.capabilities.can_wait && {
                let probe = Self { shuffle_bits: offered.into(), ..self.probe(F16Mode::Integer) };
                self.has_passed("subgroups", "workgroup memory", probe.sums_rows_rightly())?
            });
        Ok(*self.shuffle_bits.get_or_init(|| offered.filter(|_| is_trusted)))
    }

    fn sums_rows_rightly(&self) -> Result<bool> {
        let [rows, columns] = [5, 2048];
        let values: Vec<u32> = (0..(rows * columns) as u32).map(|at| at * at % 1009).collect();
        let expected: Vec<u32> = values.chunks(columns).map(|row| row.iter().sum()).collect();
        let chain = Chain::copy(
            self.upload_view(HostBuffer::from_vec(values), Layout::contiguous(&[rows, columns]))?,
        );
        let mut outputs = [self.allocate(DType::U32, rows)?];
        self.run(
            Op::Reduce(&Reduce { chain, reduction: Reduction::Sum, axis: 1 }).into(),
            &mut outputs,
        )?;
        let [output] = outputs;
        Ok(read_whole(self, output)?.into_vec::<u32>() == expected)
    }

    pub(super) fn trusts_vendor(&self, library: &'static str, dtype: DType) -> Result<bool> {
        if !self.stream.capabilities.can_wait {
            return Ok(false);
        }
        let trust = self.vendor_trust.get_or_compile(&dtype, || {
            let probe = self.probe(F16Mode::Integer);
            let size = MatmulSize { batches: 1, m: 24, k: 72, n: 40 };
            let is_right = multiplies_rightly(
                &probe,
                size,
                dtype,
                [false, true],
                |product, rounding, outputs| {
                    probe.multiply_by_vendor(library, product, rounding, outputs)
                },
            );
            self.has_passed(
                &format!("{library} library for {dtype}"),
                "anygpu's own kernel",
                is_right,
            )
        });
        trust.map(|is_right| *is_right)
    }

    pub(super) fn trusts_matrix_units(
        &self,
        tiles: Tiles,
        dtype: DType,
        is_transposed: [bool; 2],
    ) -> Result<bool> {
        if !self.stream.capabilities.can_wait {
            return Ok(false);
        }
        let key = MatrixUse { tiles, dtype, is_transposed };
        let trust = self.matrix_trust.get_or_compile(&key, || {
            let f16_mode =
                if key.dtype == DType::F16 { self.f16_mode()? } else { F16Mode::Integer };
            let probe = self.probe(f16_mode);
            probe.tuning.force(tiles);
            // A little more than one tile.
            let [m, n] = tiles.extent().map(|extent| extent + 8);
            let size = MatmulSize { batches: 1, m, k: 72, n };
            let is_right = multiplies_rightly(
                &probe,
                size,
                dtype,
                is_transposed,
                |product, rounding, outputs| probe.run(Op::Matmul(product).then(rounding), outputs),
            );
            self.has_passed("matrix units", "its other cores", is_right)
        });
        trust.map(|is_right| *is_right)
    }

    /// Whether a feature has passed its check. If not, the user hears what takes its place.
    pub(super) fn has_passed(
        &self,
        feature: &str,
        fallback: &str,
        outcome: Result<bool>,
    ) -> Result<bool> {
        let cause = match unless_refused(outcome)? {
            Ok(true) => return Ok(true),
            Ok(false) => "a check gave wrong values".into(),
            Err(reason) => reason,
        };
        let level =
            if self.stream.info.kind.is_gpu() { log::Level::Warn } else { log::Level::Info };
        log::log!(level, "{} uses {fallback} in place of its {feature}: {cause}", self.stream.info);
        Ok(false)
    }

    pub(super) fn upload_view(&self, values: HostBuffer, layout: Layout) -> Result<View> {
        Ok(View { storage: Arc::new(self.upload(values)?), layout })
    }

    /// The samples that come out wrong when one kernel takes them to f16 and back. That also shows if the
    /// compiler skips the pair.
    fn f16_errors(&self) -> Result<Vec<f32>> {
        // Of every exponent: an f16, the tie after it, and the neighbours of that tie.
        let samples = (0..0x7bff).step_by(251).chain([1, 2, 0x3ff, 0x400, 0x7bfe]);
        let around = samples.flat_map(|bits| {
            let [own, next] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32());
            let tie = own.midpoint(next);
            [own, tie, tie.next_down(), tie.next_up()]
        });
        let extremes = [65504.0, 65519.996, 65520.0, 1e30, f32::INFINITY, f32::NAN];
        let values: Vec<f32> = around.chain(extremes).flat_map(|x| [x, -x]).collect();

        let layout = Layout::contiguous(&[values.len()]);
        let chain =
            Chain::copy(self.upload_view(HostBuffer::from_vec(values.clone()), layout.clone())?);
        let there_and_back = Elementwise::new(chain.cast(DType::F16).cast(DType::F32), layout);
        let mut outputs = [self.allocate(DType::F32, values.len())?];
        self.run(Op::Elementwise(&there_and_back).into(), &mut outputs)?;
        let [output] = outputs;
        let found = read_whole(self, output)?.into_vec::<f32>();
        let is_right = |x: f32, found: f32| {
            found.to_bits() == f16::from_f32(x).to_f32().to_bits() || (x.is_nan() && found.is_nan())
        };
        let pairs = values.into_iter().zip(found);
        Ok(pairs.filter(|&(x, found)| !is_right(x, found)).map(|(x, _)| x).collect())
    }
}

/// Work that the driver or its compiler refuses fails its check, with this reason. Any other error says nothing of
/// the feature.
fn unless_refused<T>(outcome: Result<T>) -> Result<Result<T, String>> {
    match outcome {
        Err(Error::Driver { reason, .. } | Error::Kernel { message: reason }) => Ok(Err(reason)),
        other => other.map(Ok),
    }
}

/// Tries a product whose sums even bf16 holds exactly.
fn multiplies_rightly(
    probe: &Gpu,
    MatmulSize { m, k, n, .. }: MatmulSize,
    dtype: DType,
    is_transposed: [bool; 2],
    multiply: impl FnOnce(&Matmul, &Chain, &mut [Storage]) -> Result<KernelName>,
) -> Result<bool> {
    let value = |row: usize, column: usize| {
        ((row * 37 + column) * (row + column * 11) % 101 % 3) as f32 - 1.0
    };
    let operand = |rows: usize, columns: usize, is_transposed: bool| {
        let layout = match is_transposed {
            true => Layout::contiguous(&[columns, rows]).select_axes([1, 0]),
            false => Layout::contiguous(&[rows, columns]),
        };
        let mut values = vec![0.0; layout.len()];
        for at in 0..values.len() {
            values[layout.locate(at)] = value(at / columns, at % columns);
        }
        probe.upload_view(encoded(values, dtype), layout)
    };
    let lhs = operand(m, k, is_transposed[0])?;
    let rhs = operand(k, n, is_transposed[1])?;
    let mut outputs = [probe.allocate(dtype, m * n)?];
    let rounding = Chain::root(&[m * n], dtype.wide()).cast(dtype);
    multiply(&Matmul::new(lhs, rhs), &rounding, &mut outputs)?;
    let [output] = outputs;
    let found = read_whole(probe, output)?;
    let expected = |at: usize| (0..k).map(|i| value(at / n, i) * value(i, at % n)).sum::<f32>();
    Ok(decoded(found).into_iter().eq((0..m * n).map(|at| f64::from(expected(at)))))
}

pub(super) fn encoded(values: Vec<f32>, dtype: DType) -> HostBuffer {
    let values = values.into_iter();
    match dtype {
        DType::F16 => HostBuffer::from_vec(values.map(f16::from_f32).collect()),
        DType::BF16 => HostBuffer::from_vec(values.map(bf16::from_f32).collect()),
        DType::F64 => HostBuffer::from_vec(values.map(f64::from).collect()),
        _ => HostBuffer::from_vec(values.collect()),
    }
}

pub(super) fn decoded(values: HostBuffer) -> Vec<f64> {
    match values.dtype() {
        DType::F16 => values.into_vec::<f16>().into_iter().map(f64::from).collect(),
        DType::BF16 => values.into_vec::<bf16>().into_iter().map(f64::from).collect(),
        DType::F64 => values.into_vec(),
        _ => values.into_vec::<f32>().into_iter().map(f64::from).collect(),
    }
}
