//! Works out, in CUDA C, which lanes of a warp are together at each subgroup call.
//!
//! `__activemask()` only says which lanes happen to run together. So each branch that leads to a call
//! takes a vote, and passes the mask inwards. Every lane of a mask must vote, so none may jump past a
//! vote. `break`, `continue` and `return` set a variable instead, and each block on the way out votes
//! on that before the lane skips the rest of it.

use naga::{Block, Expression, Handle, Module, Scalar, Statement, SwitchCase, TypeInner};

use super::{Body, Unit, names::bare};
use crate::shader::ir;

/// The lanes that entered a function.
pub(super) const LANES: &str = "anygpu_lanes";

const DECLARATIONS: &str = "enum Leaving { STAYING, BREAKING, CONTINUING, RETURNING };";

/// For each function, whether it leads to a subgroup call.
pub(super) struct Masked(Vec<bool>);

impl Masked {
    pub fn of(module: &Module) -> Self {
        let mut masked = Self(Vec::new());
        for (_, function) in module.functions.iter() {
            masked.0.push(function.body.iter().any(|statement| masked.has_call(statement)));
        }
        masked
    }

    fn has_call(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Call { function, .. } => self.0[function.index()],
            _ => {
                let mut inner = ir::children(statement).into_iter().flatten();
                ir::is_subgroup_call(statement) || inner.any(|inner| self.has_call(inner))
            }
        }
    }
}

impl Unit<'_> {
    pub(super) fn needs_mask(&self, statements: &[Statement]) -> bool {
        let has_call = |masked: &Masked| statements.iter().any(|own| masked.has_call(own));
        self.masked.as_ref().is_some_and(has_call)
    }
}

/// The jumps that lead out of a statement, besides `return`.
#[derive(Clone, Copy)]
struct Jumps {
    breaks: bool,
    continues: bool,
}

fn may_leave(statement: &Statement) -> bool {
    fn search(statement: &Statement, jumps: Jumps) -> bool {
        let inner = match statement {
            Statement::Break => return jumps.breaks,
            Statement::Continue => return jumps.continues,
            Statement::Return { .. } => return true,
            Statement::Loop { .. } => Jumps { breaks: false, continues: false },
            Statement::Switch { .. } => Jumps { breaks: false, ..jumps },
            _ => jumps,
        };
        ir::children(statement).into_iter().flatten().any(|child| search(child, inner))
    }
    search(statement, Jumps { breaks: true, continues: true })
}

/// In these, `mask` names the lanes that are together. It is `None` where no subgroup call follows.
impl<'a> Body<'a, '_> {
    /// `goto` may not pass an initialisation, so all values are declared at the start.
    pub(super) fn masked_body(&mut self) {
        self.unit.declare("leaving".into(), |_, _| DECLARATIONS.into());
        self.line("Leaving leaving = STAYING;");
        if let Some(result) = &self.function.result {
            let ty = self.unit.type_name(&self.unit.module.types[result.ty].inner);
            self.line(format_args!("{ty} result;"));
        }
        let start = self.text.len();
        self.hoisted = Some(String::new());
        self.masked_block(&self.function.body, Some(LANES));
        self.text.insert_str(start, &self.hoisted.take().unwrap_or_default());
        if self.function.result.is_some() {
            self.line("return result;");
        }
    }

    fn keep_mask(&mut self, mask: &str) -> String {
        self.keep(&Some("lanes".into()), &TypeInner::Scalar(Scalar::U32), mask)
    }

    /// The lanes of a mask for which a condition holds.
    fn vote(&mut self, mask: &str, condition: &str) -> String {
        self.keep_mask(&format!("__ballot_sync({mask}, {condition})"))
    }

    fn masked_block(&mut self, block: &'a Block, mask: Option<&str>) {
        let steps: Vec<_> = ir::steps(block).collect();
        let needs_mask = |own: &Statement| self.unit.needs_mask(std::slice::from_ref(own));
        let last_call = steps.iter().rposition(|(_, statement)| statement.is_some_and(needs_mask));
        let mut mask = mask.map(String::from);
        let mut end = None;
        for (number, (expressions, statement)) in steps.iter().enumerate() {
            self.emit(expressions, *statement);
            let Some(statement) = statement else { continue };
            self.masked_statement(statement, mask.as_deref());
            if number + 1 < steps.len() && may_leave(statement) {
                let wanted = mask.filter(|_| Some(number) < last_call);
                mask = wanted.map(|mask| self.vote(&mask, "leaving == STAYING"));
                let label = end.get_or_insert_with(|| self.names.fresh(&Some("end".into())));
                self.line(format_args!("if (leaving != STAYING) goto {label};"));
            }
        }
        if let Some(label) = end {
            self.line(format_args!("{label}:;"));
        }
    }

    fn masked_statement(&mut self, statement: &'a Statement, mask: Option<&str>) {
        let mask = mask.filter(|_| self.unit.needs_mask(std::slice::from_ref(statement)));
        match *statement {
            _ if mask.is_none() && !may_leave(statement) => self.statement(statement),
            Statement::Block(ref block) => self.masked_block(block, mask),
            Statement::If { condition, ref accept, ref reject } => {
                let condition = self.freeze(condition);
                self.arm(&condition, accept, mask);
                self.arm(&format!("!{condition}"), reject, mask);
            }
            Statement::Switch { selector, ref cases } => self.masked_switch(selector, cases, mask),
            Statement::Loop { ref body, ref continuing, break_if } => {
                self.masked_loop(body, continuing, break_if, mask)
            }
            Statement::Break => self.line("leaving = BREAKING;"),
            Statement::Continue => self.line("leaving = CONTINUING;"),
            Statement::Return { value } => {
                if let Some(value) = value.map(|value| self.value(value)) {
                    self.line(format_args!("result = {};", bare(&value)));
                }
                self.line("leaving = RETURNING;");
            }
            Statement::Call { function, ref arguments, result } => {
                self.call(function, arguments, mask, result)
            }
            _ => self.subgroup_call(statement, mask),
        }
    }

    /// A value that the statements after it cannot change.
    fn freeze(&mut self, handle: Handle<Expression>) -> String {
        let value = self.value(handle);
        self.keep(&None, self.type_of(handle), &value)
    }

    fn arm(&mut self, condition: &str, block: &'a Block, mask: Option<&str>) {
        if block.is_empty() {
            return;
        }
        let wanted = mask.filter(|_| self.unit.needs_mask(block));
        let taken = wanted.map(|mask| self.vote(mask, condition));
        self.nested(&format!("if ({condition})"), |body| {
            body.masked_block(block, taken.as_deref())
        });
    }

    fn masked_switch(
        &mut self,
        selector: Handle<Expression>,
        cases: &'a [SwitchCase],
        mask: Option<&str>,
    ) {
        let selector = self.freeze(selector);
        let is_among = |unit: &mut Unit<'_>, cases: &[SwitchCase]| {
            let values = cases.iter().filter_map(|case| unit.case_value(case));
            values.fold("false".to_owned(), |any, value| format!("{any} || {selector} == {value}"))
        };
        for clause in cases.split_inclusive(|case| !case.fall_through) {
            let mut condition = is_among(self.unit, clause);
            if clause.iter().any(|case| case.value == naga::SwitchValue::Default) {
                condition += &format!(" || !({})", is_among(self.unit, cases));
            }
            self.arm(&condition, &clause[clause.len() - 1].body, mask);
        }
        self.line("if (leaving == BREAKING) leaving = STAYING;");
    }

    fn masked_loop(
        &mut self,
        body: &'a Block,
        continuing: &'a Block,
        break_if: Option<Handle<Expression>>,
        mask: Option<&str>,
    ) {
        let looping = mask.map(|mask| self.keep_mask(mask));
        let looping = looping.as_deref();
        let break_when = |this: &mut Self, condition: &str| {
            if let Some(lanes) = looping {
                this.line(format_args!("{lanes} = __ballot_sync({lanes}, !({condition}));"));
            }
            this.line(format_args!("if ({condition}) break;"));
        };
        self.nested("for (;;)", |this| {
            this.masked_block(body, looping);
            this.line("if (leaving == CONTINUING) leaving = STAYING;");
            break_when(this, "leaving != STAYING");
            this.masked_block(continuing, looping);
            if let Some(condition) = break_if.map(|condition| this.freeze(condition)) {
                break_when(this, &condition);
            }
        });
        self.line("if (leaving == BREAKING) leaving = STAYING;");
    }
}
