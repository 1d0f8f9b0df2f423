//! The generated text that goes before a template, and the one change made to templates.

use std::fmt::{Display, Write};

#[derive(Default)]
pub(super) struct Prelude {
    text: String,
    constants: Vec<Constant>,
    storage_bindings: u32,
}

struct Constant {
    name: &'static str,
    value: u32,
}

impl Prelude {
    pub fn line(&mut self, line: impl Display) {
        // Writing to a `String` cannot fail.
        let _ = writeln!(self.text, "{line}");
    }

    pub fn constant(&mut self, name: &'static str, value: u32) {
        self.line(format_args!("const {name} = {value}u;"));
        self.constants.push(Constant { name, value });
    }

    pub fn flag(&mut self, name: &str, value: bool) {
        self.line(format_args!("const {name} = {value};"));
    }

    /// Declares an array in the next slot. Slot 0 is the template's parameters.
    pub fn storage(&mut self, name: &str, access: &str, element: &str) {
        self.storage_bindings += 1;
        let binding = self.storage_bindings;
        self.line(format_args!(
            "@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;"
        ));
    }

    pub fn buffers(&self) -> usize {
        self.storage_bindings as usize
    }

    /// Gives a kernel `team_reduce`. A team of one lane needs no template, and no workgroup memory.
    /// With `shuffle_bits`, subgroups have at least 2 to that power of neighbouring invocations.
    pub fn team_reduce(
        &mut self,
        has_lanes: bool,
        shuffle_bits: Option<u32>,
    ) -> Option<&'static str> {
        if !has_lanes {
            self.line(
                "fn team_reduce(own: Partial, place: LanePosition) -> Partial { return own; }",
            );
            return None;
        }
        let Some(bits) = shuffle_bits else { return Some(super::template!("team_reduce")) };
        self.constant("SHUFFLE_BITS", bits);
        Some(super::template!("team_shuffle"))
    }

    /// Declares the blocks of the matrix units, and returns the template for the slabs that they are loaded from.
    pub fn cooperative_matrices(&mut self, size: u32, has_vectors: bool) -> &'static str {
        for (name, kind) in [("Lhs", "f16, A"), ("Rhs", "f16, B"), ("Sum", "f32, C")] {
            self.line(format_args!("alias {name} = coop_mat{size}x{size}<{kind}>;"));
        }
        self.constant("SIZE", size);
        if has_vectors {
            super::template!("matmul_vector_slabs")
        } else {
            super::template!("matmul_scalar_slabs")
        }
    }

    /// The prelude followed by the templates, with their marked loops unrolled.
    pub fn complete<'a>(&self, templates: impl Iterator<Item = &'a str>) -> String {
        let mut text = self.text.clone();
        for template in templates {
            text.push('\n');
            self.unroll(&template.lines().collect::<Vec<_>>(), &mut text);
        }
        text
    }

    /// Turns `for (var i = 0u; i < BOUND; i++) { // unroll` into a block for each `i`. Arrays are
    /// only kept in registers when every index is constant, and drivers unroll too little for that.
    fn unroll(&self, mut lines: &[&str], text: &mut String) {
        while let [line, rest @ ..] = lines {
            lines = rest;
            let Some((indent, counter, bound)) = marked_loop(line) else {
                text.extend([line, "\n"]);
                continue;
            };
            let end = rest
                .iter()
                .position(|line| line.strip_prefix(indent) == Some("}"))
                .expect("a loop ends at its own indent");
            for value in 0..bound.split(" * ").map(|factor| self.value(factor)).product::<u32>() {
                let _ = writeln!(text, "{indent}{{ const {counter} = {value}u;");
                self.unroll(&rest[..=end], text);
            }
            lines = &rest[end + 1..];
        }
    }

    fn value(&self, factor: &str) -> u32 {
        let named = self
            .constants
            .iter()
            .find(|constant| constant.name == factor)
            .map(|constant| constant.value);
        named
            .or_else(|| factor.strip_suffix('u')?.parse().ok())
            .expect("a bound is a product of numbers and the prelude's constants")
    }
}

/// The indent, counter and bound of a loop that asks to be unrolled.
fn marked_loop(line: &str) -> Option<(&str, &str, &str)> {
    let (indent, header) = line.strip_suffix("++) { // unroll")?.split_once("for (var ")?;
    let (bound, counter) = header.split_once(" < ")?.1.split_once("; ")?;
    Some((indent, counter, bound))
}
