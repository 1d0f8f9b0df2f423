//! The parameters of the kernels that are built on `shaders/walk.wgsl`.

use smallvec::SmallVec;

use super::{Access, Prelude, accessor::Accessor, formula::Formula, template};
use crate::{
    DType,
    op::{Normalization, Primitive, Reduction, Steps},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WalkKernel {
    pub role: Role,
    pub steps: Steps,
    pub output: Access,
    pub inputs: SmallVec<[Access; 8]>,
    /// Of the buffers after those, which in a fork are outputs.
    pub branches: SmallVec<[Access; 2]>,
    pub row_axes: u32,
    pub width: usize,
    pub workgroup: u32,
    /// Whether a team has more than one lane.
    pub has_lanes: bool,
}

/// What a kernel does with a chain's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Elementwise,
    /// Also stores the steps whose bits are set.
    Fork {
        kept: u128,
    },
    Transpose,
    Gather,
    Scatter,
    /// `values` is the last step, of which a lane holds `packs`.
    Scan {
        values: usize,
        packs: u32,
        has_keys: bool,
    },
    /// `terms` is the step that is combined.
    Reduce {
        reduction: Reduction,
        terms: usize,
        along_columns: bool,
        in_flight: u32,
        accumulate: bool,
    },
    /// `values` is the step that is normalised, and a lane holds `packs` of them.
    Normalize {
        formula: RowFormula,
        values: usize,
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

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Elementwise | Self::Fork { .. } => "elementwise",
            Self::Transpose => "transpose",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Scan { .. } => "scan",
            Self::Reduce { .. } => "reduce",
            Self::Normalize { .. } => "normalize",
        }
    }

    /// The step whose values the kernel works on, if it does more than store the last one's.
    pub fn middle(self) -> Option<usize> {
        match self {
            Self::Reduce { terms: step, .. }
            | Self::Normalize { values: step, .. }
            | Self::Scan { values: step, .. } => Some(step),
            _ => None,
        }
    }
}

impl WalkKernel {
    pub fn formula(&self) -> Formula<'_> {
        let kept = if let Role::Fork { kept } = self.role { kept } else { 0 };
        Formula::new(&self.steps, self.role.middle(), &self.inputs, self.width).keeping(kept)
    }

    /// Returns the templates.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        let (formula, dtype) = (self.formula(), self.steps[self.steps.len() - 1].dtype);
        let output =
            Accessor::new("output", dtype, self.output, self.width).raw_if(formula.is_copy());
        output.declare_output(prelude);
        formula.declare(prelude);
        prelude.constant("WORKGROUP", self.workgroup);
        prelude.constant("WIDTH", self.width as u32);
        prelude.constant("ROW_AXES", self.row_axes);
        let mut templates = vec![template!("teams"), template!("walk")];
        match self.role {
            Role::Elementwise => templates.push(template!("elementwise")),
            Role::Fork { .. } => {
                for (step, &access) in formula.kept().zip(&self.branches) {
                    Accessor::new(
                        &format!("step{step}"),
                        self.steps[step].dtype,
                        access,
                        self.width,
                    )
                    .declare_output(prelude);
                }
                templates.push(template!("elementwise"));
            }
            Role::Transpose => templates.push(template!("transpose")),
            Role::Scan { packs, has_keys, .. } => {
                declare_reduction(prelude, Reduction::Sum, dtype);
                declare_key(prelude, has_keys);
                prelude.constant("PACKS", packs);
                prelude.constant("LANE_TOTALS", if self.has_lanes { self.workgroup } else { 1 });
                templates.push(template!("scan"));
            }
            Role::Gather | Role::Scatter => {
                prelude.storage("indices", "read", "u32");
                templates.push(template!("gather"));
            }
            Role::Reduce { reduction, terms, along_columns, in_flight, accumulate } => {
                declare_reduction(prelude, reduction, self.steps[terms].dtype);
                prelude.flag("ALONG_COLUMNS", along_columns);
                prelude.flag("ACCUMULATE", accumulate);
                prelude.constant("IN_FLIGHT", in_flight);
                prelude.constant("RESULTS", if along_columns { 1 } else { self.width as u32 });
                match accumulate {
                    true => output.declare_load(prelude),
                    false => self.absent_output(terms).declare_absent(prelude),
                }
                templates.push(template!("reduce"));
            }
            Role::Normalize { formula, packs, pass, .. } => {
                prelude.constant("PACKS", packs);
                templates.extend([template!("normalize"), declare_formula(prelude, formula)]);
                templates.push(declare_pass(prelude, pass));
            }
        }
        if matches!(self.role, Role::Reduce { .. } | Role::Normalize { .. }) {
            templates.extend(prelude.across(self.has_lanes));
        }
        prelude
            .constant("VIEWS", (self.inputs.len() + prelude.buffers() - formula.buffers()) as u32);
        templates
    }

    fn absent_output(&self, terms: usize) -> Accessor<'static> {
        Accessor::new("output", self.steps[terms].dtype, self.output, self.width)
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
