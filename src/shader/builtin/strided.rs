//! The parameters of the kernels that are built on `shaders/strided.wgsl`.

use super::{Access, Prelude, accessor::Accessor, formula::Formula, template};
use crate::{
    DType,
    op::{Normalization, Primitive, Reduction},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StridedKernel {
    pub kind: KernelKind,
    pub formula: Formula,
    pub output: Access,
    pub row_axes: u32,
    pub workgroup: u32,
    /// Whether a team has more than one lane.
    pub has_lanes: bool,
    /// As in [`Prelude::team_reduce`].
    pub shuffle_bits: Option<u32>,
}

/// What a kernel does with a chain's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum KernelKind {
    Elementwise,
    /// As that, with [`Formula::interleaved`].
    Interleave,
    Transpose,
    Gather,
    Scatter,
    /// A lane holds `packs` of values.
    Scan {
        packs: u32,
        has_keys: bool,
    },
    Reduce {
        reduction: Reduction,
        along_columns: bool,
        in_flight: u32,
        accumulate: bool,
    },
    /// A lane holds `packs` of values.
    Normalize {
        formula: RowFormula,
        packs: u32,
        pass: RowPass,
    },
}

/// A [`Normalization`], less its epsilon, which is an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RowFormula {
    Softmax { is_logarithm: bool },
    Standardize { is_centred: bool },
}

impl From<Normalization> for RowFormula {
    fn from(normalization: Normalization) -> Self {
        match normalization {
            Normalization::Softmax => Self::Softmax { is_logarithm: false },
            Normalization::LogSoftmax => Self::Softmax { is_logarithm: true },
            Normalization::Layer { .. } => Self::Standardize { is_centred: true },
            Normalization::Rms { .. } => Self::Standardize { is_centred: false },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RowPass {
    /// The row stays in registers.
    Held,
    ReadTwice,
    /// The two launches for a row that several workgroups share.
    SummarizeParts,
    WriteParts,
}

impl KernelKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Elementwise | Self::Interleave => "elementwise",
            Self::Transpose => "transpose",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Scan { .. } => "scan",
            Self::Reduce { .. } => "reduce",
            Self::Normalize { .. } => "normalize",
        }
    }

    /// Whether a team works on the values together, and does not only store them.
    pub fn combines(self) -> bool {
        matches!(self, Self::Reduce { .. } | Self::Normalize { .. } | Self::Scan { .. })
    }
}

impl StridedKernel {
    /// Returns the templates.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        let formula = &self.formula;
        let (dtype, width) = (formula.dtype(), formula.width);
        let output = Accessor::new("output", dtype, self.output, width).raw_if(formula.is_copy());
        output.declare_output(prelude);
        formula.declare(prelude);
        let chain_buffers = prelude.buffers();
        prelude.constant("WORKGROUP", self.workgroup);
        prelude.constant("WIDTH", width as u32);
        prelude.constant("ROW_AXES", self.row_axes);
        let mut templates = vec![template!("teams"), template!("opaque"), template!("strided")];
        match self.kind {
            KernelKind::Elementwise | KernelKind::Interleave => {
                templates.push(template!("elementwise"))
            }
            KernelKind::Transpose => templates.push(template!("transpose")),
            KernelKind::Scan { packs, has_keys } => {
                declare_reduction(prelude, Reduction::Sum, dtype);
                declare_key(prelude, has_keys);
                prelude.constant("PACKS", packs);
                prelude.constant("LANE_TOTALS", if self.has_lanes { self.workgroup } else { 1 });
                templates.push(template!("scan"));
            }
            KernelKind::Gather | KernelKind::Scatter => {
                prelude.storage("indices", "read", "u32");
                templates.push(template!("gather"));
            }
            KernelKind::Reduce { reduction, along_columns, in_flight, accumulate } => {
                let terms = formula.middle.map_or(dtype, |step| formula.steps[step].dtype);
                declare_reduction(prelude, reduction, terms);
                prelude.flag("ALONG_COLUMNS", along_columns);
                prelude.flag("ACCUMULATE", accumulate);
                prelude.constant("IN_FLIGHT", in_flight);
                prelude.constant("RESULTS", if along_columns { 1 } else { width as u32 });
                match accumulate {
                    true => output.declare_load(prelude),
                    false => {
                        Accessor::new("output", terms, self.output, width).declare_absent(prelude)
                    }
                }
                templates.push(template!("reduce"));
            }
            KernelKind::Normalize { formula, packs, pass } => {
                prelude.constant("PACKS", packs);
                templates.extend([template!("normalize"), declare_formula(prelude, formula)]);
                templates.push(declare_pass(prelude, pass));
            }
        }
        if matches!(self.kind, KernelKind::Reduce { .. } | KernelKind::Normalize { .. }) {
            templates.extend(prelude.team_reduce(self.has_lanes, self.shuffle_bits));
        }
        prelude.constant("VIEWS", (formula.views() + prelude.buffers() - chain_buffers) as u32);
        templates
    }
}

fn declare_reduction(prelude: &mut Prelude, reduction: Reduction, dtype: DType) {
    let (identity, combine) = match reduction {
        Reduction::Sum => ("Value".to_owned(), Primitive::Add),
        Reduction::Product => (format!("one_{dtype}"), Primitive::Mul),
        Reduction::Max => (format!("lowest_{dtype}"), Primitive::Maximum),
        Reduction::Min => (format!("highest_{dtype}"), Primitive::Minimum),
    };
    prelude.line(format_args!("fn identity() -> Value {{ return {identity}(); }}"));
    prelude.line(format_args!(
        "fn combine(a: Value, b: Value) -> Value {{ return {}_{dtype}(a, b); }}",
        combine.name()
    ));
}

fn declare_key(prelude: &mut Prelude, has_keys: bool) {
    if has_keys {
        prelude.storage("keys", "read", "u32");
    }
    let key = if has_keys { "keys[address(params.views[VIEWS - 1u], row, column)]" } else { "0u" };
    prelude.line(format_args!("fn key(row: vec4<u32>, column: u32) -> u32 {{ return {key}; }}"));
}

fn declare_formula(prelude: &mut Prelude, formula: RowFormula) -> &'static str {
    match formula {
        RowFormula::Softmax { is_logarithm } => {
            prelude.flag("IS_LOGARITHM", is_logarithm);
            template!("softmax")
        }
        RowFormula::Standardize { is_centred } => {
            prelude.flag("IS_CENTRED", is_centred);
            template!("standardize")
        }
    }
}

fn declare_pass(prelude: &mut Prelude, pass: RowPass) -> &'static str {
    if matches!(pass, RowPass::Held | RowPass::ReadTwice) {
        prelude.flag("IS_HELD", pass == RowPass::Held);
        return template!("normalize_rows");
    }
    prelude.storage("summaries", "read_write", "f32");
    prelude.flag("WRITES", pass == RowPass::WriteParts);
    template!("normalize_parts")
}
