//! The kernel itself: its parameters, its global variables and its built-in inputs.

use naga::{AddressSpace, BuiltIn, GlobalVariable, Handle};

use super::{Body, Dialect, KERNEL_NAME, names::bare};
use crate::shader::{Slot, SlotKind, ir};

impl Body<'_, '_> {
    pub(super) fn kernel(mut self) -> String {
        let shader = self.unit.shader;
        let module = self.unit.module;
        let parameters: Vec<_> = shader.slots.iter().map(|slot| self.slot(slot)).collect();
        if self.unit.has_exchange {
            self.line(format_args!(
                "__local u64 {}[{}];",
                super::subgroups::EXCHANGE,
                shader.invocations()
            ));
        }
        let variables =
            || module.global_variables.iter().filter(|(_, global)| global.binding.is_none());
        for (handle, _) in variables() {
            self.variable(handle);
        }
        if self.unit.is_checked()
            && variables().any(|(_, global)| global.space == AddressSpace::WorkGroup)
        {
            self.line(self.unit.dialect.barrier());
        }
        for (index, argument) in self.function.arguments.iter().enumerate() {
            let scalars = ir::inputs(module, argument)
                .into_iter()
                .flat_map(|input| self.input(input))
                .collect();
            let ty = &module.types[argument.ty].inner;
            let value = self.unit.compose_scalars(ty, scalars);
            let line = format!(
                "const {} {} = {};",
                self.unit.type_name(ty),
                self.arguments[index],
                bare(&value)
            );
            self.line(line);
        }
        if self.unit.needs_mask(&self.function.body) {
            let all = self.unit.all_lanes();
            self.line(format_args!("const u32 {} = {all};", super::convergence::LANES));
        }
        self.contents();
        let qualifiers =
            self.unit.dialect.kernel_qualifiers(shader.workgroup_size(), shader.min_resident);
        format!(
            "\n{qualifiers}\nvoid {KERNEL_NAME}(\n    {}\n) {{\n{}}}\n",
            parameters.join(",\n    "),
            self.text
        )
    }

    /// Sets up a slot's pointer, and returns its parameters.
    fn slot(&mut self, slot: &Slot) -> String {
        let name = self.unit.globals[slot.global.index()].clone();
        let pointer = self.unit.pointer_type(slot.global);
        if slot.kind == SlotKind::InlineUniform {
            self.line(format_args!("{pointer} {name} = &{name}value;"));
            return format!("{} {name}value", pointer.trim_end_matches('*'));
        }
        if let Some(ir::RuntimeArray { offset, stride }) = slot.tail {
            let bytes = if offset == 0 {
                format!("{name}size")
            } else {
                format!("({name}size - {offset}u)")
            };
            self.line(format_args!("const u32 {name}len = {bytes} / {stride}u;"));
        }
        // `restrict` would let the compiler assume that no other invocation writes across a barrier.
        let is_shared = slot.kind == SlotKind::Write && self.unit.is_checked();
        let restrict =
            if is_shared { "" } else { self.unit.dialect.pick(" __restrict__", " restrict") };
        if self.unit.dialect == Dialect::Cuda {
            return format!("{pointer}{restrict} {name}, u32 {name}size");
        }
        self.line(format_args!("{pointer} {name} = ({pointer})({name}buffer + {name}offset);"));
        format!(
            "{}char*{restrict} {name}buffer, u64 {name}offset, u32 {name}size",
            self.unit.qualifiers(slot.global)
        )
    }

    /// Declares a private or a workgroup variable.
    fn variable(&mut self, handle: Handle<GlobalVariable>) {
        let module = self.unit.module;
        let name = self.unit.globals[handle.index()].clone();
        let global = &module.global_variables[handle];
        let ty = &module.types[global.ty].inner;
        let type_name = self.unit.type_name(ty);
        let pointer = self.unit.pointer_type(handle);
        if global.space == AddressSpace::WorkGroup {
            // The alignment lets neighbouring accesses merge, and matrix loads require it.
            let space =
                self.unit.dialect.pick("__shared__ __attribute__((aligned(16)))", "__local");
            self.line(format_args!("{space} {type_name} {name}value;"));
        } else {
            let scalars =
                global.init.map(|init| ir::constant(module, &module.global_expressions, init));
            let scalars = scalars.map(|scalars| {
                scalars.into_iter().map(|scalar| self.unit.literal(scalar)).collect()
            });
            let value = match scalars {
                Some(scalars) => self.unit.compose_scalars(ty, scalars),
                None => self.unit.zero(ty),
            };
            self.line(format_args!("{type_name} {name}value = {};", bare(&value)));
        }
        self.line(format_args!("{pointer} {name} = &{name}value;"));
        if global.space == AddressSpace::WorkGroup && self.unit.is_checked() {
            self.clear(handle, &name);
        }
    }

    /// Zeroes workgroup memory, with every invocation taking a share.
    fn clear(&mut self, handle: Handle<GlobalVariable>, name: &str) {
        let module = self.unit.module;
        let leaves = ir::leaves(module, &module.types[module.global_variables[handle].ty].inner);
        let unit = if leaves.iter().any(|leaf| leaf.kind.bytes() >= 4) { "u32" } else { "char" };
        let first = self.input(BuiltIn::LocalInvocationIndex).concat();
        let step = self.unit.shader.invocations();
        self.line(format_args!(
            "for (u32 i = {first}; i < sizeof({name}value) / sizeof({unit}); i += {step}u) {{"
        ));
        self.line(format_args!("    (({}{unit}*){name})[i] = 0;", self.unit.qualifiers(handle)));
        self.line("}");
    }

    /// The scalars of a built-in input.
    fn input(&mut self, input: BuiltIn) -> Vec<String> {
        let dialect = self.unit.dialect;
        let size = self.unit.shader.workgroup_size();
        let local = |axis| dialect.input(BuiltIn::LocalInvocationId, axis);
        match input {
            BuiltIn::LocalInvocationIndex => vec![self.unit.local_index()],
            _ if ir::is_subgroup_input(&input) => vec![self.unit.subgroup_input(input)],
            BuiltIn::GlobalInvocationId => (0..3)
                .map(|axis| {
                    format!(
                        "{} * {}u + {}",
                        dialect.input(BuiltIn::WorkGroupId, axis),
                        size[axis],
                        local(axis)
                    )
                })
                .collect(),
            _ => (0..3).map(|axis| dialect.input(input, axis)).collect(),
        }
    }
}
