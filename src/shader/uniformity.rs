//! Finds barriers that only part of a workgroup can reach. naga accepts them, and drivers hang or
//! miscompute.
//!
//! As in the WGSL specification, one pass builds a graph of what each value and each point of
//! control depends on. A barrier is refused if it depends on something that differs between
//! invocations. Calls are followed into, so each is judged with its own arguments.

use std::collections::HashMap;

use naga::{
    AddressSpace, Block, BuiltIn, Expression, Function, Handle, Module, Span, Statement,
    StorageAccess,
};

use super::{Source, ir};
use crate::Result;

type Node = usize;
const UNIFORM: Node = 0;
const VARYING: Node = 1;

/// Each branch, loop and call visits every variable, so their product is bounded.
const MAX_VISITS: usize = 4_000_000;

/// The invocations that are asked to agree.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Workgroup,
    Subgroup,
}

/// A barrier or a subgroup call, which only some of a scope may reach.
#[derive(Clone, Copy)]
pub(crate) struct Meeting<'a> {
    pub statement: &'a Statement,
    pub span: Span,
    node: Node,
}

/// `module` has one entry point.
pub(super) fn check(module: &Module, source: &Source) -> Result<()> {
    if !ir::has_barriers(module) && !ir::has_subgroup_calls(module) {
        return Ok(());
    }
    let Some(divergent) = divergent(module, Scope::Workgroup) else {
        let message = format!(
            "with barriers or subgroup calls, variables times branches, loops and calls may be at most {MAX_VISITS}; split the kernel"
        );
        return Err(source.error_at(Span::UNDEFINED, message));
    };
    let message = "only part of a workgroup may reach this barrier, since the way here depends on an invocation's id or on writable memory; \
                   move it out of that branch, turn an early `return` into an `if` around the work, or read the condition with `workgroupUniformLoad`";
    let barrier = divergent.iter().find(|meeting| !ir::is_subgroup_call(meeting.statement));
    barrier.map_or(Ok(()), |barrier| Err(source.error_at(barrier.span, message)))
}

/// Of a module that has passed [`check`].
pub(crate) fn divergent_subgroup_calls(module: &Module, scope: Scope) -> Vec<Meeting<'_>> {
    let all = ir::has_subgroup_calls(module).then(|| divergent(module, scope)).flatten();
    all.into_iter().flatten().filter(|meeting| ir::is_subgroup_call(meeting.statement)).collect()
}

/// `None` if it is too much work to tell.
fn divergent(module: &Module, scope: Scope) -> Option<Vec<Meeting<'_>>> {
    let function = &module.entry_points[0].function;
    let mut graph =
        Graph { module, scope, dependents: vec![Vec::new(); 2], meetings: Vec::new(), visits: 0 };
    let arguments = function.arguments.iter().map(|argument| {
        let inputs = ir::inputs(module, argument);
        let is_shared = |input: &BuiltIn| {
            use BuiltIn::*;
            matches!(
                input,
                WorkGroupId | NumWorkGroups | WorkGroupSize | SubgroupSize | NumSubgroups
            ) || (scope, *input) == (Scope::Subgroup, SubgroupId)
        };
        let members: Vec<_> =
            inputs.iter().map(|input| if is_shared(input) { UNIFORM } else { VARYING }).collect();
        let node = if members.contains(&VARYING) { VARYING } else { UNIFORM };
        Value {
            node,
            target: Target::None,
            members: if argument.binding.is_none() { members } else { Vec::new() },
        }
    });
    graph.call(function, arguments.collect(), Flow { control: UNIFORM, variables: Vec::new() });
    let mut varies = vec![false; graph.dependents.len()];
    let mut unvisited = vec![VARYING];
    while let Some(node) = unvisited.pop() {
        if !std::mem::replace(&mut varies[node], true) {
            unvisited.extend(&graph.dependents[node]);
        }
    }
    graph.meetings.retain(|meeting| varies[meeting.node]);
    (graph.visits <= MAX_VISITS).then_some(graph.meetings)
}

struct Graph<'a> {
    module: &'a Module,
    /// For each node, those that vary if it does.
    dependents: Vec<Vec<Node>>,
    scope: Scope,
    meetings: Vec<Meeting<'a>>,
    visits: usize,
}

#[derive(Clone)]
struct Value {
    /// For a pointer, this is the address.
    node: Node,
    target: Target,
    /// For an entry point's struct of built-ins, each member by itself.
    members: Vec<Node>,
}

impl Value {
    fn plain(node: Node) -> Self {
        Self { node, target: Target::None, members: Vec::new() }
    }
}

/// What a pointer points into.
#[derive(Clone, Copy)]
enum Target {
    /// Read-only memory, or this is no pointer.
    None,
    Writable,
    Variable {
        index: usize,
        is_whole: bool,
    },
}

/// What is known at one point of the program.
#[derive(Clone)]
struct Flow {
    control: Node,
    /// The contents of the variables of every function being called.
    variables: Vec<Node>,
}

/// The flows that leave a construct other than through its end.
#[derive(Default)]
struct Exits {
    breaks: Vec<Flow>,
    continues: Vec<Flow>,
    returns: Vec<Flow>,
}

struct Frame<'a> {
    function: &'a Function,
    arguments: Vec<Value>,
    first_variable: usize,
    values: HashMap<Handle<Expression>, Value>,
    exits: Exits,
    result: Node,
}

impl Frame<'_> {
    fn exit_count(&self) -> usize {
        self.exits.breaks.len() + self.exits.continues.len() + self.exits.returns.len()
    }
}

impl<'a> Graph<'a> {
    fn node(&mut self, sources: impl IntoIterator<Item = Node>) -> Node {
        let node = self.dependents.len();
        self.dependents.push(Vec::new());
        for source in sources {
            self.dependents[source].push(node);
        }
        node
    }

    fn merge(&mut self, flows: impl IntoIterator<Item = Flow>) -> Option<Flow> {
        flows.into_iter().reduce(|a, b| {
            let mut join = |a: Node, b: Node| if a == b { a } else { self.node([a, b]) };
            Flow {
                control: join(a.control, b.control),
                variables: a
                    .variables
                    .iter()
                    .zip(&b.variables)
                    .map(|(&a, &b)| join(a, b))
                    .collect(),
            }
        })
    }

    /// Returns the flow after the call, and its result. Invocations meet again when it returns.
    fn call(
        &mut self,
        function: &'a Function,
        arguments: Vec<Value>,
        mut flow: Flow,
    ) -> (Flow, Node) {
        let before = flow.clone();
        let first_variable = flow.variables.len();
        flow.variables.resize(first_variable + function.local_variables.len(), flow.control);
        let result = self.node([]);
        let mut frame = Frame {
            function,
            arguments,
            first_variable,
            values: HashMap::new(),
            exits: Exits::default(),
            result,
        };
        let end = self.block(&mut frame, &function.body, flow);
        let mut variables = self
            .merge(frame.exits.returns.into_iter().chain(end))
            .map_or(before.variables, |flow| flow.variables);
        variables.truncate(first_variable);
        (Flow { control: before.control, variables }, result)
    }

    fn value(&mut self, frame: &Frame<'a>, handle: Handle<Expression>, flow: &Flow) -> Value {
        if let Some(value) = frame.values.get(&handle) {
            return value.clone();
        }
        let expression = &frame.function.expressions[handle];
        let operands: Vec<_> = ir::operands(expression)
            .iter()
            .map(|&operand| self.value(frame, operand, flow))
            .collect();
        let node = self.node(operands.iter().map(|operand| operand.node));
        let pointer = |target| Value { target, ..Value::plain(node) };
        match *expression {
            Expression::FunctionArgument(index) => frame.arguments[index as usize].clone(),
            Expression::LocalVariable(local) => pointer(Target::Variable {
                index: frame.first_variable + local.index(),
                is_whole: true,
            }),
            Expression::GlobalVariable(global) => {
                pointer(match self.module.global_variables[global].space {
                    AddressSpace::Uniform => Target::None,
                    AddressSpace::Storage { access } if !access.contains(StorageAccess::STORE) => {
                        Target::None
                    }
                    _ => Target::Writable,
                })
            }
            Expression::AccessIndex { index, .. } if !operands[0].members.is_empty() => {
                Value::plain(operands[0].members[index as usize])
            }
            Expression::Access { .. } | Expression::AccessIndex { .. } => {
                pointer(match operands[0].target {
                    Target::Variable { index, .. } => Target::Variable { index, is_whole: false },
                    other => other,
                })
            }
            Expression::Load { .. } => Value::plain(match operands[0].target {
                Target::None => node,
                Target::Writable => VARYING,
                Target::Variable { index, .. } => self.node([node, flow.variables[index]]),
            }),
            _ => Value::plain(node),
        }
    }

    /// Returns the flow at the block's end, if that can be reached.
    fn block(&mut self, frame: &mut Frame<'a>, block: &'a Block, flow: Flow) -> Option<Flow> {
        block
            .span_iter()
            .try_fold(flow, |flow, (statement, &span)| self.statement(frame, statement, span, flow))
    }

    fn statement(
        &mut self,
        frame: &mut Frame<'a>,
        statement: &'a Statement,
        span: Span,
        mut flow: Flow,
    ) -> Option<Flow> {
        let visits = ir::children(statement).len()
            + usize::from(matches!(statement, Statement::Call { .. }));
        self.visits += visits * flow.variables.len();
        if self.visits > MAX_VISITS {
            return None;
        }
        let operands: Vec<_> = ir::statement_operands(statement)
            .iter()
            .map(|&operand| self.value(frame, operand, &flow))
            .collect();
        // What depends on being here and on the statement's operands.
        let here = self.node(operands.iter().map(|operand| operand.node).chain([flow.control]));
        let mut define = |handle: Option<Handle<Expression>>, node| {
            frame.values.extend(handle.map(|handle| (handle, Value::plain(node))))
        };
        match statement {
            Statement::Emit(range) => range.clone().for_each(|handle| {
                let value = self.value(frame, handle, &flow);
                frame.values.insert(handle, value);
            }),
            Statement::Block(block) => return self.block(frame, block, flow),
            Statement::If { .. } | Statement::Switch { .. } => {
                return self.branch(frame, statement, here, flow);
            }
            Statement::Loop { body, continuing, break_if } => {
                return self.repeat(frame, body, continuing, *break_if, flow);
            }
            Statement::Break | Statement::Continue | Statement::Return { .. } => {
                match statement {
                    Statement::Break => frame.exits.breaks.push(flow),
                    Statement::Continue => frame.exits.continues.push(flow),
                    _ => {
                        self.dependents[here].push(frame.result);
                        frame.exits.returns.push(flow);
                    }
                }
                return None;
            }
            Statement::Store { .. } => {
                if let Target::Variable { index, is_whole } = operands[0].target {
                    flow.variables[index] =
                        if is_whole { here } else { self.node([here, flow.variables[index]]) };
                }
            }
            Statement::Atomic { result, .. } => define(*result, VARYING),
            Statement::ControlBarrier(_) => {
                self.meetings.push(Meeting { statement, span, node: here })
            }
            Statement::SubgroupBallot { result, .. }
            | Statement::SubgroupGather { result, .. }
            | Statement::SubgroupCollectiveOperation { result, .. } => {
                let is_shared = self.scope == Scope::Subgroup && gives_all_the_same(statement);
                define(Some(*result), if is_shared { flow.control } else { VARYING });
                self.meetings.push(Meeting { statement, span, node: flow.control });
            }
            Statement::WorkGroupUniformLoad { pointer, result } => {
                define(Some(*result), UNIFORM);
                let address = self.value(frame, *pointer, &flow).node;
                let node = self.node([here, address]);
                self.meetings.push(Meeting { statement, span, node });
            }
            Statement::Call { function, result, .. } => {
                let called = &self.module.functions[*function];
                let known = self.meetings.len();
                let (after, node) = self.call(called, operands, flow);
                // Its body is ours, so the user's line is the call's.
                if called.name.as_deref() == Some(super::extensions::ELECT) {
                    for meeting in self.meetings[known..].iter_mut() {
                        meeting.span = span;
                    }
                }
                define(*result, node);
                flow = after;
            }
            _ => {}
        }
        Some(flow)
    }

    fn branch(
        &mut self,
        frame: &mut Frame<'a>,
        statement: &'a Statement,
        taken: Node,
        flow: Flow,
    ) -> Option<Flow> {
        let exits = frame.exit_count();
        let breaks = frame.exits.breaks.len();
        let arms = ir::children(statement).into_iter();
        let mut ends: Vec<_> = arms
            .filter_map(|arm| self.block(frame, arm, Flow { control: taken, ..flow.clone() }))
            .collect();
        if matches!(statement, Statement::Switch { .. }) {
            ends.extend(frame.exits.breaks.drain(breaks..));
        }
        let end = self.merge(ends)?;
        // Invocations meet again afterwards, unless some can have left.
        Some(if frame.exit_count() == exits { Flow { control: flow.control, ..end } } else { end })
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        body: &'a Block,
        continuing: &'a Block,
        break_if: Option<Handle<Expression>>,
        flow: Flow,
    ) -> Option<Flow> {
        let breaks = frame.exits.breaks.len();
        let continues = frame.exits.continues.len();
        let returns = frame.exits.returns.len();
        let head = Flow {
            control: self.node([flow.control]),
            variables: flow.variables.iter().map(|&variable| self.node([variable])).collect(),
        };
        let end = self.block(frame, body, head.clone());
        let ends: Vec<_> = frame.exits.continues.drain(continues..).chain(end).collect();
        if let Some(mut tail) =
            self.merge(ends).and_then(|flow| self.block(frame, continuing, flow))
        {
            if let Some(condition) = break_if {
                let condition = self.value(frame, condition, &tail).node;
                tail.control = self.node([tail.control, condition]);
                frame.exits.breaks.push(tail.clone());
            }
            self.dependents[tail.control].push(head.control);
            for (&tail, &head) in tail.variables.iter().zip(&head.variables) {
                self.dependents[tail].push(head);
            }
        }
        let ends: Vec<_> = frame.exits.breaks.drain(breaks..).collect();
        let end = self.merge(ends)?;
        Some(if frame.exits.returns.len() == returns {
            Flow { control: flow.control, ..end }
        } else {
            end
        })
    }
}

fn gives_all_the_same(call: &Statement) -> bool {
    use naga::{
        CollectiveOperation::Reduce,
        GatherMode::{Broadcast, BroadcastFirst},
    };
    matches!(
        call,
        Statement::SubgroupBallot { .. }
            | Statement::SubgroupGather { mode: Broadcast(_) | BroadcastFirst, .. }
            | Statement::SubgroupCollectiveOperation { collective_op: Reduce, .. }
    )
}
