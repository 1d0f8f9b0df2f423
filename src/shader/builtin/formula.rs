//! Spells a chain in WGSL, as the functions `evaluate` and `finish` of `shaders/walk.wgsl`.

use std::ops::Range;

use smallvec::SmallVec;

use super::{
    Access, Prelude,
    accessor::{Accessor, carrier, list, pack_type, value_type},
};
use crate::{
    DType,
    op::{Action, Primitive, Step},
};

pub(crate) struct Formula<'a> {
    steps: &'a [Step],
    /// The last step of `evaluate`, if it is not simply the last.
    middle: Option<usize>,
    inputs: &'a [Access],
    width: usize,
    /// A bit for each step that `evaluate` stores on its way.
    kept: u128,
}

impl<'a> Formula<'a> {
    pub fn new(
        steps: &'a [Step],
        middle: Option<usize>,
        inputs: &'a [Access],
        width: usize,
    ) -> Self {
        Self { steps, middle, inputs, width, kept: 0 }
    }

    pub fn keeping(self, kept: u128) -> Self {
        Self { kept, ..self }
    }

    pub(super) fn kept(&self) -> impl Iterator<Item = usize> {
        (0..u128::BITS as usize).filter(|step| self.kept >> step & 1 == 1)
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
        self.middle.is_none() && matches!(self.steps, [only] if moves_bits(only))
    }

    pub(super) fn computes(&self, dtype: DType) -> bool {
        !self.is_copy() && self.steps.iter().any(|step| step.dtype == dtype)
    }

    pub(super) fn buffers(&self) -> usize {
        self.inputs.iter().filter(|&&access| access != Access::Counter).count()
    }

    /// The dtype that a step is computed as.
    fn computed(&self, dtype: DType) -> DType {
        if self.is_copy() { carrier(dtype) } else { dtype }
    }

    pub(super) fn declare(&self, prelude: &mut Prelude) {
        let scalars = self.scalars().chain(self.scalars().next().is_none().then_some(DType::U32));
        let members: String = scalars
            .enumerate()
            .map(|(index, dtype)| format!("s{index}: {}, ", value_type(self.computed(dtype))))
            .collect();
        prelude.line(format_args!("struct Scalars {{ {members}}}"));
        let middle = self.middle.unwrap_or(self.steps.len() - 1);
        let value = self.computed(self.steps[middle].dtype);
        prelude.line(format_args!("alias Value = {};", value_type(value)));
        prelude.line(format_args!("alias Pack = {};", pack_type(value, self.width)));
        self.declare_function(prelude, "evaluate", 0..middle + 1);
        self.declare_function(prelude, "finish", middle + 1..self.steps.len());
    }

    /// A function that loads packs, and passes each lane through some steps. If those are not the
    /// first, it also takes the values of the step before them.
    fn declare_function(&self, prelude: &mut Prelude, name: &str, steps: Range<usize>) {
        let (given, last) = (steps.start.checked_sub(1), steps.end - 1);
        let mut uses = vec![0; self.steps.len()];
        let (mut loads, mut lines, mut packs) =
            (String::new(), String::new(), Vec::from_iter(given));
        for index in steps {
            let Step { ref action, dtype } = self.steps[index];
            match *action {
                Action::Input(input) => {
                    Accessor::new(&format!("input{input}"), dtype, self.inputs[input], self.width)
                        .raw_if(self.is_copy())
                        .declare_input(prelude);
                    let view = format!("params.views[{}]", input + 1);
                    loads += &format!(
                        "    let v{index} = load_input{input}(address({view}, row, column), 0u, {view}.column_stride, last_lane(column));\n"
                    );
                    packs.push(index);
                }
                Action::Scalar(scalar) => {
                    lines += &format!("    let v{index} = params.scalars.s{scalar};\n")
                }
                Action::Apply(primitive, ref operands) => {
                    let value = self.spell(primitive, operands, index, &mut uses);
                    lines += &format!("    let v{index} = {value};\n")
                }
            }
        }
        let dtype_of = |step: usize| self.computed(self.steps[step].dtype);
        let parameters =
            list(packs.len(), |at| format!("v{}: {}", packs[at], value_type(dtype_of(packs[at]))));
        let results: Vec<_> = self.kept().filter(|_| given.is_none()).chain([last]).collect();
        let members = list(results.len(), |at| {
            format!("v{}: {}", results[at], value_type(dtype_of(results[at])))
        });
        prelude.line(format_args!(
            "struct {name}_results {{ {members} }}\nfn {name}_lane({parameters}) -> {name}_results {{\n{lines}    return {name}_results({});\n}}",
            list(results.len(), |at| format!("v{}", results[at]))
        ));

        let mut body = loads;
        for lane in 0..self.width {
            body += &format!(
                "    let lane{lane} = {name}_lane({});\n",
                list(packs.len(), |at| format!("v{}[{lane}]", packs[at]))
            );
        }
        let pack_type = |step: usize| pack_type(dtype_of(step), self.width);
        let pack = |step: usize| {
            format!(
                "{}({})",
                pack_type(step),
                list(self.width, |lane| format!("lane{lane}.v{step}"))
            )
        };
        for (number, &step) in (1 + self.inputs.len()..).zip(&results[..results.len() - 1]) {
            let view = format!("params.views[{number}]");
            body += &format!(
                "    store_step{step}(address({view}, row, column), {view}.column_stride, last_lane(column), {});\n",
                pack(step)
            );
        }
        let given = given.map(|step| format!(", v{step}: Pack")).unwrap_or_default();
        prelude.line(format_args!(
            "fn {name}(row: vec4<u32>, column: u32{given}) -> {} {{\n{body}    return {};\n}}",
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
                (copy @ 2.., DType::F32) => format!("disguised(v{operand}, {copy}u)"),
                // naga has no bitcast of an f64.
                (copy @ 2.., DType::F64) => format!("(v{operand} * f64(disguised(1.0, {copy}u)))"),
                _ => format!("v{operand}"),
            }
        };
        let names: Vec<_> = operands.iter().map(name).collect();
        let value = match primitive {
            Primitive::Select => {
                return format!("select({}, {}, {} != 0u)", names[2], names[1], names[0]);
            }
            Primitive::Cast if dtype == DType::Bool || (dtype == DType::U8 && from.is_float()) => {
                return format!("{from}_to_{dtype}({})", names[0]);
            }
            Primitive::Cast if from == dtype.wide() => names[0].clone(),
            Primitive::Cast => format!("{from}_to_{}({})", dtype.wide(), names[0]),
            _ => format!("{}_{from}({})", primitive.name(), names.join(", ")),
        };
        match dtype {
            // Storing rounds the last step.
            DType::F16 | DType::BF16 | DType::U8 if step + 1 < self.steps.len() => {
                format!("decode_{dtype}(encode_{dtype}({value}))")
            }
            _ => value,
        }
    }
}
