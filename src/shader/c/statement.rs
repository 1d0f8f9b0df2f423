//! Statements and control flow.

use std::collections::HashSet;

use naga::{AtomicFunction, Block, Expression, Handle, Statement, SwitchValue, TypeInner};

use super::{
    Body, Unit,
    expression::Rendered,
    names::{bare, list},
    types::{has_padding, member_names},
};
use crate::shader::ir;

/// Longer expressions get a name, which also keeps within compilers' limits on nesting.
const MAX_INLINE_LEN: usize = 100;

/// A loop that is being written.
#[derive(Clone)]
pub(super) struct Loop<'a> {
    continuing: &'a Block,
    break_if: Option<Handle<Expression>>,
    /// How many switches are open within it, where C's `break` would not leave the loop.
    switches: usize,
    /// The label after it, if something jumps there.
    exit: Option<String>,
}

impl Unit<'_> {
    /// `None` for the default.
    pub(super) fn case_value(&mut self, case: &naga::SwitchCase) -> Option<String> {
        let literal = match case.value {
            SwitchValue::I32(value) => naga::Literal::I32(value),
            SwitchValue::U32(value) => naga::Literal::U32(value),
            SwitchValue::Default => return None,
        };
        Some(self.literal(ir::Constant::of(literal)))
    }
}

impl<'a> Body<'a, '_> {
    pub(super) fn block(&mut self, block: &'a Block) {
        for (expressions, statement) in ir::steps(block) {
            self.emit(&expressions, statement);
            if let Some(statement) = statement {
                self.statement(statement);
            }
        }
    }

    pub(super) fn nested(&mut self, opening: &str, contents: impl FnOnce(&mut Self)) {
        self.line(format!("{opening} {{").trim_start());
        self.depth += 1;
        contents(self);
        self.depth -= 1;
        self.line("}");
    }

    /// Gives each value a name, unless its only use comes before anything can change it.
    pub(super) fn emit(&mut self, handles: &[Handle<Expression>], next: Option<&Statement>) {
        let mut used_at_once: HashSet<_> =
            next.map(ir::statement_operands).unwrap_or_default().into_iter().collect();
        let mut inline = HashSet::new();
        for &handle in handles.iter().rev() {
            let is_inline = self.info[handle].ref_count == 1
                && used_at_once.contains(&handle)
                && !self.function.named_expressions.contains_key(&handle);
            inline.extend(is_inline.then_some(handle));
            // A place is spelled out at each use, so its indices must keep their values until then.
            if is_inline || self.type_of(handle).pointer_space().is_none() {
                used_at_once.extend(ir::operands(&self.function.expressions[handle]));
            }
        }
        for &handle in handles {
            self.rendered.remove(&handle);
            let mut rendered = self.render(handle);
            let ty = self.type_of(handle);
            if ty.pointer_space().is_none()
                && !(inline.contains(&handle) && rendered.text.len() <= MAX_INLINE_LEN)
            {
                let name = self.function.named_expressions.get(&handle).cloned();
                rendered = Rendered::plain(self.keep(&name, ty, &rendered.text));
            }
            self.rendered.insert(handle, rendered);
        }
    }

    /// Gives a statement's result its value, or just runs it if nothing wants one.
    pub(super) fn define(&mut self, result: Option<Handle<Expression>>, value: &str) {
        let Some(result) = result else { return self.line(format_args!("{};", bare(value))) };
        let name = self.keep(
            &self.function.named_expressions.get(&result).cloned(),
            self.type_of(result),
            value,
        );
        self.rendered.insert(result, Rendered::plain(name));
    }

    pub(super) fn statement(&mut self, statement: &'a Statement) {
        let dialect = self.unit.dialect;
        match *statement {
            _ if ir::is_subgroup_call(statement) => self.subgroup_call(statement, None),
            Statement::Block(ref block) => self.nested("", |body| body.block(block)),
            Statement::If { condition, ref accept, ref reject } => {
                let condition = self.value(condition);
                if accept.is_empty() {
                    return self.nested(&format!("if (!{condition})"), |body| body.block(reject));
                }
                self.nested(&format!("if ({})", bare(&condition)), |body| body.block(accept));
                if !reject.is_empty() {
                    self.nested("else", |body| body.block(reject));
                }
            }
            Statement::Switch { selector, ref cases } => self.switch(selector, cases),
            Statement::Loop { ref body, ref continuing, break_if } => {
                self.loops.push(Loop { continuing, break_if, switches: 0, exit: None });
                self.nested("for (;;)", |this| {
                    this.block(body);
                    this.continuing();
                });
                if let Some(label) = self.loops.pop().and_then(|finished| finished.exit) {
                    self.line(format_args!("{label}:;"));
                }
            }
            Statement::Break => self.line("break;"),
            Statement::Continue => {
                self.continuing();
                self.line("continue;");
            }
            Statement::Return { value: None } => self.line("return;"),
            Statement::Return { value: Some(value) } => {
                let value = self.value(value);
                self.line(format_args!("return {};", bare(&value)));
            }
            Statement::ControlBarrier(_) | Statement::MemoryBarrier(_) => {
                self.line(dialect.barrier())
            }
            Statement::WorkGroupUniformLoad { pointer, result } => {
                self.line(dialect.barrier());
                let value = self.load(pointer);
                self.define(Some(result), &value);
                self.line(dialect.barrier());
            }
            Statement::Store { pointer, value } => self.store(pointer, value),
            Statement::Atomic { pointer, fun, value, result } => {
                self.atomic(pointer, fun, value, result)
            }
            Statement::Call { function, ref arguments, result } => {
                self.call(function, arguments, None, result)
            }
            Statement::CooperativeStore { target, data } => self.store_matrix(target, data),
            _ => unreachable!("other statements were refused"),
        }
    }

    /// `lanes` is for a function that keeps track of them.
    pub(super) fn call(
        &mut self,
        function: Handle<naga::Function>,
        arguments: &[Handle<Expression>],
        lanes: Option<&str>,
        result: Option<Handle<Expression>>,
    ) {
        let mut values = Vec::new();
        for &argument in arguments {
            let rendered = self.render(argument);
            let is_pointer = self.type_of(argument).pointer_space().is_some();
            values.push(if is_pointer { rendered.address() } else { rendered.text });
        }
        let context = self.unit.context(&self.unit.shader.info[function]);
        values.extend(context.into_iter().map(|parameter| parameter.name));
        values.extend(lanes.map(String::from));
        let name = &self.unit.functions[function.index()];
        self.define(result, &format!("{name}({})", list(&values)));
    }

    /// WGSL's `continuing` sees the body's values, so it is written wherever an iteration can end.
    fn continuing(&mut self) {
        let Some(Loop { continuing, break_if, switches, exit }) = self.loops.last().cloned() else {
            return;
        };
        self.block(continuing);
        let Some(condition) = break_if.map(|condition| self.value(condition)) else { return };
        if switches == 0 {
            return self.line(format_args!("if ({}) break;", bare(&condition)));
        }
        let label = exit.unwrap_or_else(|| self.names.fresh(&Some("after_loop".into())));
        self.line(format_args!("if ({}) goto {label};", bare(&condition)));
        if let Some(current) = self.loops.last_mut() {
            current.exit = Some(label.clone());
        }
    }

    fn switch(&mut self, selector: Handle<Expression>, cases: &'a [naga::SwitchCase]) {
        let selector = self.value(selector);
        if let Some(current) = self.loops.last_mut() {
            current.switches += 1;
        }
        self.nested(&format!("switch ({})", bare(&selector)), |body| {
            for case in cases {
                let label = match body.unit.case_value(case) {
                    Some(value) => format!("case {value}:"),
                    None => "default:".into(),
                };
                // WGSL only falls through from one selector of a clause to the next.
                if case.fall_through {
                    body.line(label);
                } else {
                    body.nested(&label, |body| {
                        body.block(&case.body);
                        body.line("break;");
                    });
                }
            }
        });
        if let Some(current) = self.loops.last_mut() {
            current.switches -= 1;
        }
    }

    fn store(&mut self, pointer: Handle<Expression>, value: Handle<Expression>) {
        let place = self.render(pointer);
        let ty = self.target_type(pointer);
        if matches!(ty, TypeInner::Atomic(_)) {
            return self.atomic(pointer, AtomicFunction::Exchange { compare: None }, value, None);
        }
        // Otherwise each 16-bit lane would be taken out of its word, and put back.
        if let Expression::Bitcast { expr: bits, .. } = self.function.expressions[value]
            && !self.unit.is_checked()
            && ty.scalar_width() == Some(2)
        {
            let words = self.unit.type_name(self.type_of(bits));
            let bits = self.value(bits);
            return self.line(format_args!("*({words}*){} = {};", place.address(), bare(&bits)));
        }
        let is_buffer = matches!(
            self.type_of(pointer).pointer_space(),
            Some(naga::AddressSpace::Storage { .. })
        );
        if is_buffer && has_padding(self.unit.module, &ty) {
            // The value may be read from the place itself, so it is taken whole first.
            let value = self.value(value);
            let value = Rendered::plain(self.keep(&None, &ty, &value));
            let opening =
                place.guard.as_ref().map_or(String::new(), |guard| format!("if ({guard})"));
            return self.nested(&opening, |body| body.store_parts(&place, &value, &ty));
        }
        let value = self.value(value);
        let guard = place.guard.map_or(String::new(), |guard| format!("if ({guard}) "));
        self.line(format_args!("{guard}{} = {};", bare(&place.text), bare(&value)));
    }

    /// WGSL leaves a buffer's padding as it was.
    fn store_parts(&mut self, place: &Rendered, value: &Rendered, ty: &TypeInner) {
        let module = self.unit.module;
        match (ty, ir::sequence(module, ty)) {
            (TypeInner::Struct { members, .. }, _) if has_padding(module, ty) => {
                for (member, name) in members.iter().zip(member_names(members)) {
                    let suffix = format!(".{name}");
                    self.store_parts(
                        &place.followed_by(&suffix),
                        &value.followed_by(&suffix),
                        &module.types[member.ty].inner,
                    );
                }
            }
            (_, Some(sequence)) if has_padding(module, ty) => {
                let index = self.names.fresh(&Some("i".into()));
                let suffix = self.unit.subscript(&sequence, &index);
                let opening = format!(
                    "for (u32 {index} = 0u; {index} < {}u; {index}++)",
                    sequence.len.unwrap_or(0)
                );
                self.nested(&opening, |body| {
                    body.store_parts(
                        &place.followed_by(&suffix),
                        &value.followed_by(&suffix),
                        &sequence.element,
                    )
                });
            }
            _ => self.line(format_args!("{} = {};", place.text, value.text)),
        }
    }

    fn atomic(
        &mut self,
        pointer: Handle<Expression>,
        function: AtomicFunction,
        value: Handle<Expression>,
        result: Option<Handle<Expression>>,
    ) {
        let place = self.render(pointer);
        let ty = self.type_of(value);
        let expected = if let AtomicFunction::Exchange { compare: Some(compare) } = function {
            Some(self.value(compare))
        } else {
            None
        };
        let expected = expected.map(|expected| self.keep(&None, ty, &expected));
        let arguments: Vec<_> = [place.address()]
            .into_iter()
            .chain(expected.clone())
            .chain([self.value(value)])
            .collect();
        let name = self.unit.atomic(function, ty);
        let old = self.guarded(&place, format!("{name}({})", list(&arguments)), ty);
        let Some((expected, result)) = expected.zip(result) else {
            return self.define(result, &old);
        };
        let old = self.keep(&Some("old".into()), ty, &old);
        let outcome = self
            .unit
            .compose(self.type_of(result), &[old.clone(), format!("({old} == {expected})")]);
        self.define(Some(result), &outcome);
    }
}
