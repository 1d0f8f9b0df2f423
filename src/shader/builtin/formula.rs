//! Spells a chain in WGSL, as the functions `evaluate` and `finish` that the templates call.

use std::ops::Range;

use smallvec::SmallVec;

use super::{
    Access, Prelude,
    accessor::{Accessor, carrier, list, pack_type, value_type},
};
use crate::{
    DType,
    op::{Action, Chain, Primitive, Step},
};

/// All of a chain that its code depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    pub steps: SmallVec<[Step; 4]>,
    /// The step that the kernel works on, if it does more than store the last. The later ones are its epilogue.
    pub middle: Option<usize>,
    pub inputs: SmallVec<[Access; 8]>,
    pub kept: SmallVec<[KeptStep; 2]>,
    /// A step that is stored in the output, just after each result.
    pub interleaved: Option<usize>,
    pub width: usize,
}

/// A step that is stored on the way to the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeptStep {
    pub step: usize,
    pub access: Access,
}

impl Formula {
    /// `access` says how the chain's inputs are reached, and then its kept steps.
    pub fn new(
        chain: &Chain,
        middle: Option<usize>,
        width: usize,
        mut access: impl Iterator<Item = Access>,
    ) -> Self {
        let (inputs, kept) = (SmallVec::new(), SmallVec::new());
        let mut formula = Self {
            steps: SmallVec::from_slice(&chain.steps),
            middle,
            inputs,
            kept,
            interleaved: None,
            width,
        };
        for access in access.by_ref().take(chain.inputs.len()) {
            formula.inputs.push(access);
        }
        for (&step, access) in chain.kept.iter().zip(access) {
            formula.kept.push(KeptStep { step, access });
        }
        formula
    }

    pub(super) fn dtype(&self) -> DType {
        self.steps[self.steps.len() - 1].dtype
    }

    fn scalars(&self) -> impl Iterator<Item = DType> {
        self.steps
            .iter()
            .filter(|step| matches!(step.action, Action::Scalar(_)))
            .map(|step| step.dtype)
    }

    /// The bytes of `params.scalars`, given the bits of each. A struct may not be empty.
    pub fn scalar_bytes(&self, bits: &[u64]) -> SmallVec<[u8; 64]> {
        let mut bytes = SmallVec::new();
        for (dtype, bits) in self.scalars().zip(bits) {
            let size = dtype.wide().size();
            bytes.resize(bytes.len().next_multiple_of(size), 0);
            bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
        }
        bytes.resize(bytes.len().max(1).next_multiple_of(16), 0);
        bytes
    }

    /// Whether the values only pass through, as in a copy or a fill. A scalar of a narrow dtype is
    /// given in its wide type, so it does not.
    pub(super) fn is_copy(&self) -> bool {
        let moves_bits = |only: &Step| !self.inputs.is_empty() || only.dtype.size() >= 4;
        self.middle.is_none() && matches!(&self.steps[..], [only] if moves_bits(only))
    }

    pub(super) fn computes(&self, dtype: DType) -> bool {
        !self.is_copy() && self.steps.iter().any(|step| step.dtype == dtype)
    }

    /// How many of `params.views` it takes, with the output's.
    pub(super) fn views(&self) -> usize {
        1 + self.inputs.len() + self.kept.len()
    }

    /// The dtype that a step is computed as.
    fn computed(&self, dtype: DType) -> DType {
        if self.is_copy() { carrier(dtype) } else { dtype }
    }

    /// Declares the buffers of the inputs and then of the kept steps, and the functions.
    pub(super) fn declare(&self, prelude: &mut Prelude) {
        let scalars = self.scalars().chain(self.scalars().next().is_none().then_some(DType::U32));
        let members: String = scalars
            .enumerate()
            .map(|(index, dtype)| format!("s{index}: {}, ", value_type(self.computed(dtype))))
            .collect();
        prelude.line(format_args!("struct Scalars {{ {members}}}"));
        for step in &self.steps {
            if let Action::Input(input) = step.action {
                Accessor::new(&format!("input{input}"), step.dtype, self.inputs[input], self.width)
                    .raw_if(self.is_copy())
                    .declare_input(prelude);
            }
        }
        for &KeptStep { step, access } in &self.kept {
            Accessor::new(&format!("step{step}"), self.steps[step].dtype, access, self.width)
                .declare_output(prelude);
        }

        let middle = self.middle.unwrap_or(self.steps.len() - 1);
        let value = self.computed(self.steps[middle].dtype);
        prelude.line(format_args!("alias Value = {};", value_type(value)));
        prelude.line(format_args!("alias Pack = {};", pack_type(value, self.width)));
        let (kept_before, kept_after) = match self.middle {
            Some(_) => (&[][..], &self.kept[..]),
            None => (&self.kept[..], &[][..]),
        };
        if self.steps[middle].action != Action::Root {
            self.declare_function(prelude, "evaluate", 0..middle + 1, kept_before);
        }
        self.declare_function(prelude, "finish", middle + 1..self.steps.len(), kept_after);
    }

    /// A function that loads packs, passes each lane through some steps, and stores those that are kept.
    /// If the steps are not the first, it also takes the values of the step before them.
    fn declare_function(
        &self,
        prelude: &mut Prelude,
        name: &str,
        steps: Range<usize>,
        kept: &[KeptStep],
    ) {
        let given = steps.start.checked_sub(1);
        let last = steps.end - 1;
        let mut uses = vec![0; self.steps.len()];
        let mut packs = Vec::from_iter(given);
        let mut body = String::new();
        let mut lines = String::new();
        for index in steps {
            match self.steps[index].action {
                Action::Input(input) => {
                    let view = format!("params.views[{}]", input + 1);
                    body += &format!(
                        "    let v{index} = load_input{input}(address({view}, row, column), 0u, {view}.column_stride, last);\n"
                    );
                    packs.push(index);
                }
                Action::Scalar(scalar) => {
                    lines += &format!("    let v{index} = params.scalars.s{scalar};\n")
                }
                Action::Apply(primitive, operands) => {
                    let value =
                        self.spell(primitive, &Vec::from_iter(operands.iter()), index, &mut uses);
                    lines += &format!("    let v{index} = {value};\n")
                }
                Action::Root => unreachable!("a root is given"),
            }
        }
        let dtype_of = |step: usize| self.computed(self.steps[step].dtype);
        let typed = |steps: &[usize]| {
            list(steps.len(), |at| format!("v{}: {}", steps[at], value_type(dtype_of(steps[at]))))
        };
        let interleaved = self.interleaved.filter(|_| given.is_none());
        let results: Vec<_> =
            kept.iter().map(|kept| kept.step).chain(interleaved).chain([last]).collect();
        prelude.line(format_args!(
            "struct {name}_results {{ {} }}\nfn {name}_lane({}) -> {name}_results {{\n{lines}    return {name}_results({});\n}}",
            typed(&results),
            typed(&packs),
            list(results.len(), |at| format!("v{}", results[at]))
        ));

        for lane in 0..self.width {
            body += &format!(
                "    let lane{lane} = {name}_lane({});\n",
                list(packs.len(), |at| format!("v{}[{lane}]", packs[at]))
            );
        }
        let pack_type = |step: usize| pack_type(dtype_of(step), self.width);
        let pack = |step: usize| {
            let lanes = list(self.width, |lane| format!("lane{lane}.v{step}"));
            format!("{}({lanes})", pack_type(step))
        };
        for (number, KeptStep { step, .. }) in (1 + self.inputs.len()..).zip(kept) {
            let view = format!("params.views[{number}]");
            body += &format!(
                "    store_step{step}(address({view}, row, column), {view}.column_stride, last, {});\n",
                pack(*step)
            );
        }
        if let Some(step) = interleaved {
            let view = "params.views[0]";
            body += &format!(
                "    store_output(address({view}, row, column) + 1u, {view}.column_stride, last, {});\n",
                pack(step)
            );
        }
        let given = given.map(|step| format!(", v{step}: Pack")).unwrap_or_default();
        prelude.line(format_args!(
            "fn {name}(row: Row, column: u32, last: u32{given}) -> {} {{\n{body}    return {};\n}}",
            pack_type(last),
            pack(last)
        ));
    }

    /// A call of the function in `shaders/ops/` that is named for the primitive and its type.
    fn spell(
        &self,
        primitive: Primitive,
        operands: &[usize],
        step: usize,
        uses: &mut [u32],
    ) -> String {
        let dtype = self.steps[step].dtype;
        let from = self.steps[operands[operands.len() - 1]].dtype.wide();
        let name = |&operand: &usize| {
            uses[operand] += 1;
            match (uses[operand], self.steps[operand].dtype.wide()) {
                (copy @ 2.., DType::F32) => format!("opaque(v{operand}, {copy}u)"),
                // naga has no bitcast of an f64.
                (copy @ 2.., DType::F64) => format!("(v{operand} * f64(opaque(1.0, {copy}u)))"),
                _ => format!("v{operand}"),
            }
        };
        let names: Vec<_> = operands.iter().map(name).collect();
        let value = match primitive {
            Primitive::Select => {
                return format!("select({}, {}, {} != 0u)", names[2], names[1], names[0]);
            }
            Primitive::Cast if dtype == DType::Bool => {
                return format!("{from}_to_bool({})", names[0]);
            }
            Primitive::Cast if from.is_float() && dtype.is_integer() && dtype.is_narrow() => {
                let (least, most) = dtype.range().into_inner();
                return format!("clamp({from}_to_{}({}), {least}, {most})", dtype.wide(), names[0]);
            }
            Primitive::Cast if from == dtype.wide() => names[0].clone(),
            Primitive::Cast => format!("{from}_to_{}({})", dtype.wide(), names[0]),
            _ => format!("{}_{from}({})", primitive.name(), names.join(", ")),
        };
        match dtype {
            // Storing rounds the last step.
            _ if dtype.is_narrow() && step + 1 < self.steps.len() => {
                format!("decode_{dtype}(encode_{dtype}({value}))")
            }
            _ => value,
        }
    }
}
