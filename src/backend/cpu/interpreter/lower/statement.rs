//! Statements, and the blocks that control flow becomes.

use naga::{
    AtomicFunction, Barrier, Block, Expression, Handle, Span, Statement, SwitchCase, SwitchValue,
};

use super::{Exits, Frame, Lowerer, Operand};
use crate::{
    backend::cpu::interpreter::{
        check::Event,
        code::{Action, Atomic, Label, Node, Value},
    },
    shader::scalar::{Kind, Op},
};

impl<'a> Lowerer<'a> {
    fn label(&mut self) -> Label {
        self.exits.push(0);
        Label(self.exits.len() as u32 - 1)
    }

    /// A block around `contents`, unless nothing leaves it early.
    pub(super) fn scope(&mut self, contents: impl FnOnce(&mut Self, Label)) {
        let label = self.label();
        let start = self.code.nodes.len();
        self.push(Action::Block(label), &[], &[]);
        contents(self, label);
        let always = self.word(1);
        let is_last_exit = |node: &mut Node| {
            node.action == Action::Leave { label, when: true } && node.operands[0] == always
        };
        if self.code.nodes.pop_if(is_last_exit).is_some() {
            self.exits[label.index()] -= 1;
        }
        if self.exits[label.index()] == 0 {
            self.code.nodes.remove(start);
            return;
        }
        self.leave(label);
        self.push(Action::End(label), &[], &[]);
    }

    fn leave_if(&mut self, label: Label, condition: Value, when: bool) {
        self.exits[label.index()] += 1;
        self.push(Action::Leave { label, when }, &[condition], &[]);
    }

    fn leave(&mut self, label: Label) {
        let always = self.word(1);
        self.leave_if(label, always, true);
    }

    /// Runs `contents` in the lanes whose condition holds.
    fn guarded(&mut self, condition: Value, contents: impl FnOnce(&mut Self)) {
        self.scope(|lowerer, label| {
            lowerer.leave_if(label, condition, false);
            contents(lowerer);
        });
    }

    pub(super) fn block(&mut self, frame: &mut Frame<'a>, block: &'a Block) {
        for (at, (statement, &span)) in block.span_iter().enumerate() {
            let Statement::Emit(handles) = statement else {
                self.statement(frame, statement, span);
                continue;
            };
            for handle in handles.clone() {
                if self.is_too_long() {
                    return;
                }
                let value = self.operand(frame, handle);
                frame.values.insert(handle, value);
                self.watch_for_nan(frame, handle, &block[at..]);
            }
        }
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &'a Statement, span: Span) {
        match *statement {
            _ if self.is_too_long() => {}
            Statement::Block(ref block) => self.block(frame, block),
            Statement::If { condition, ref accept, ref reject } => {
                self.branch(frame, condition, accept, reject);
            }
            Statement::Switch { selector, ref cases } => self.switch(frame, selector, cases),
            Statement::Loop { ref body, ref continuing, break_if } => {
                self.repeat(frame, [body, continuing], break_if, span);
            }
            Statement::Break => self.leave(frame.exits.on_break),
            Statement::Continue => self.leave(frame.exits.on_continue),
            Statement::Return { value } => {
                if let Some(value) = value {
                    let leaves = self.leaves(self.type_of(frame, value));
                    let values = self.scalars(frame, value);
                    self.write(&frame.storage.result, &leaves, &values);
                }
                self.leave(frame.exits.on_return);
            }
            Statement::Store { pointer, value } => self.store(frame, pointer, value, span),
            Statement::WorkGroupUniformLoad { pointer, result } => {
                self.watch(span, "", &[], || Event::Barrier(Barrier::WORK_GROUP));
                let value = self.load(frame, pointer, span);
                self.watch(span, "", &[], || Event::Barrier(Barrier::WORK_GROUP));
                frame.values.insert(result, Operand::Scalars(value.into()));
            }
            Statement::Atomic { pointer, fun, value, result } => {
                let outcome = self.atomic(frame, pointer, fun, value);
                frame
                    .values
                    .extend(result.map(|result| (result, Operand::Scalars(outcome.into()))));
            }
            Statement::Call { function, ref arguments, result } => {
                let arguments =
                    arguments.iter().map(|&argument| self.operand(frame, argument)).collect();
                let value = self.call(Some(function), arguments);
                frame.values.extend(result.map(|result| (result, Operand::Scalars(value.into()))));
            }
            Statement::ControlBarrier(barrier) => {
                self.watch(span, "", &[], || Event::Barrier(barrier))
            }
            Statement::MemoryBarrier(_) => {}
            Statement::DebugPrintf { ref format, ref arguments } => {
                self.print(frame, format, arguments, span);
            }
            _ => self.subgroup_call(frame, statement),
        }
    }

    fn branch(
        &mut self,
        frame: &mut Frame<'a>,
        condition: Handle<Expression>,
        accept: &'a Block,
        reject: &'a Block,
    ) {
        let condition = self.scalars(frame, condition)[0];
        let exit = |only: &Block, other: &Block| match only[..] {
            [Statement::Break] if other.is_empty() => Some(frame.exits.on_break),
            [Statement::Continue] if other.is_empty() => Some(frame.exits.on_continue),
            [Statement::Return { value: None }] if other.is_empty() => Some(frame.exits.on_return),
            _ => None,
        };
        if let Some(label) = exit(accept, reject).or(exit(reject, accept)) {
            return self.leave_if(label, condition, reject.is_empty());
        }
        self.scope(|lowerer, done| {
            lowerer.guarded(condition, |lowerer| {
                lowerer.block(frame, accept);
                if !reject.is_empty() {
                    lowerer.leave(done);
                }
            });
            lowerer.block(frame, reject);
        });
    }

    /// Each clause takes its lanes and leaves, so that the default can take all that remain.
    fn switch(
        &mut self,
        frame: &mut Frame<'a>,
        selector: Handle<Expression>,
        cases: &'a [SwitchCase],
    ) {
        let selector = self.scalars(frame, selector)[0];
        let outer = frame.exits;
        let mut clauses: Vec<_> = cases.split_inclusive(|case| !case.fall_through).collect();
        clauses.sort_by_key(|clause| clause.iter().any(|case| case.value == SwitchValue::Default));
        self.scope(|lowerer, on_break| {
            frame.exits.on_break = on_break;
            for clause in clauses {
                let condition = lowerer.matches_any(selector, clause);
                lowerer.guarded(condition, |lowerer| {
                    for case in clause {
                        lowerer.block(frame, &case.body);
                    }
                    lowerer.leave(on_break);
                });
            }
        });
        frame.exits = outer;
    }

    fn matches_any(&mut self, selector: Value, clause: &[SwitchCase]) -> Value {
        let mut any = self.word(0);
        for case in clause {
            let value = match case.value {
                SwitchValue::I32(value) => self.word(value as u32),
                SwitchValue::U32(value) => self.word(value),
                SwitchValue::Default => return self.word(1),
            };
            let matches = self.compute_word(Op::Equal, selector, value);
            any = self.compute_word(Op::Or, any, matches);
        }
        any
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        [body, continuing]: [&'a Block; 2],
        break_if: Option<Handle<Expression>>,
        span: Span,
    ) {
        let outer = frame.exits;
        let label = self.label();
        self.watch(span, "", &[], || Event::LoopStart(label));
        self.scope(|lowerer, on_break| {
            lowerer.push(Action::Loop(label), &[], &[]);
            lowerer.scope(|lowerer, on_continue| {
                frame.exits = Exits { on_break, on_continue, ..outer };
                lowerer.block(frame, body);
            });
            lowerer.block(frame, continuing);
            lowerer.watch(span, "", &[], || Event::LoopStep(label));
            if let Some(condition) = break_if.filter(|_| !lowerer.is_too_long()) {
                let condition = lowerer.scalars(frame, condition)[0];
                lowerer.leave_if(on_break, condition, true);
            }
            lowerer.push(Action::Repeat(label), &[], &[]);
        });
        frame.exits = outer;
    }

    fn atomic(
        &mut self,
        frame: &Frame<'a>,
        pointer: Handle<Expression>,
        function: AtomicFunction,
        value: Handle<Expression>,
    ) -> Vec<Value> {
        let leaf = self.leaves(self.type_of(frame, value))[0];
        let pointer = self.pointer(frame, pointer);
        self.watch_indices(&pointer.indices);
        let mut operands = vec![self.offset(&pointer), self.scalars(frame, value)[0]];
        if let AtomicFunction::Exchange { compare: Some(expected) } = function {
            operands.push(self.scalars(frame, expected)[0]);
        }
        let atomic = Atomic { place: pointer.place(leaf), function, kind: leaf.kind };
        let old = self.define(Action::Atomic(atomic), &operands, Kind::U32);
        let is_exchanged =
            operands.get(2).map(|&expected| self.compute_word(Op::Equal, old, expected));
        [old].into_iter().chain(is_exchanged).collect()
    }
}
