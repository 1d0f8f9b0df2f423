//! Promotes variables to values. On the way it folds constants, computes equal work once, and hoists
//! from each loop what does not change in it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{fold, is_pure};
use crate::backend::cpu::interpreter::code::{
    Action, Code, Label, Node, Value, ValueList, Values, Variable,
};

/// The most values that all the exits of all blocks may carry. Past it, variables stay variables.
const MAX_CARRIED: usize = 1 << 22;

struct Promoter<'a> {
    values: &'a mut Values,
    variables: &'a [Variable],
    /// Of each slot.
    is_constant: &'a [bool],
    /// The variables that each block or loop sets.
    assigned: Vec<Vec<u32>>,
    /// What each variable holds.
    current: Vec<Value>,
    replacements: FxHashMap<Value, Value>,
    /// The code outside all loops, and that of each open one.
    levels: Vec<Level>,
    /// How many loops are around each value. Those that are missing have none.
    depths: FxHashMap<Value, usize>,
    known: FxHashMap<(Action, ValueList), Known>,
    is_open: Vec<bool>,
    /// For each block, what all that have left it so far agree on. `None` while none has.
    agreed: Vec<Option<Vec<Option<Value>>>>,
    is_reachable: bool,
}

#[derive(Default)]
struct Level {
    nodes: Vec<Node>,
    /// The loop itself, and the blocks that are open in it.
    scopes: Vec<Label>,
}

/// A result that can be used again while its scope is open.
struct Known {
    value: Value,
    scope: Option<Label>,
}

pub(super) fn run(code: &mut Code, is_constant: &[bool]) {
    let assigned = assigned_variables(code).unwrap_or_else(|| {
        code.variables.iter_mut().for_each(|variable| variable.is_kept = true);
        vec![Vec::new(); code.labels as usize]
    });
    let current = code.variables.iter().map(|own| code.values.of_bits(0, own.is_wide)).collect();
    let mut promoter = Promoter {
        values: &mut code.values,
        variables: &code.variables,
        is_constant,
        assigned,
        current,
        replacements: FxHashMap::default(),
        levels: vec![Level::default()],
        depths: FxHashMap::default(),
        known: FxHashMap::default(),
        is_open: vec![false; code.labels as usize],
        agreed: vec![None; code.labels as usize],
        is_reachable: true,
    };
    for node in std::mem::take(&mut code.nodes) {
        promoter.node(node);
    }
    code.nodes = promoter.levels.remove(0).nodes;
}

/// `None` if they are too many.
fn assigned_variables(code: &Code) -> Option<Vec<Vec<u32>>> {
    let mut assigned = vec![Vec::new(); code.labels as usize];
    let mut exits = vec![1; code.labels as usize];
    let mut open = vec![BTreeSet::new()];
    let mut carried = 0;
    for node in &code.nodes {
        let innermost = open.last_mut()?;
        match node.action {
            Action::Set(variable) if !code.variables[variable as usize].is_kept => {
                innermost.insert(variable);
            }
            Action::Forget(ref variables) => {
                variables.clone().for_each(|variable| _ = innermost.remove(&variable));
            }
            Action::Leave { label, .. } => exits[label.index()] += 1,
            Action::Block(_) | Action::Loop(_) => open.push(BTreeSet::new()),
            Action::End(label) | Action::Repeat(label) => {
                let own = open.pop()?;
                carried += own.len() * exits[label.index()];
                if carried > MAX_CARRIED {
                    return None;
                }
                open.last_mut()?.extend(&own);
                assigned[label.index()] = own.into_iter().collect();
            }
            _ => {}
        }
    }
    Some(assigned)
}

impl Promoter<'_> {
    fn depth(&self, value: Value) -> usize {
        self.depths.get(&value).copied().unwrap_or(0)
    }

    fn innermost(&mut self) -> &mut Level {
        self.levels.last_mut().expect("the outermost never ends")
    }

    fn push_at(&mut self, depth: usize, node: Node) {
        if depth > 0 {
            self.depths.extend(node.results.iter().map(|&result| (result, depth)));
        }
        self.levels[depth].nodes.push(node);
    }

    fn push(&mut self, node: Node) {
        self.push_at(self.levels.len() - 1, node);
    }

    fn open(&mut self, label: Label) {
        self.is_open[label.index()] = true;
        self.innermost().scopes.push(label);
    }

    fn held(&self, label: Label) -> ValueList {
        self.assigned[label.index()]
            .iter()
            .map(|&variable| self.current[variable as usize])
            .collect()
    }

    /// Gives a new value to each variable that a block or a loop sets.
    fn renew(&mut self, label: Label) -> ValueList {
        for &variable in &self.assigned[label.index()] {
            self.current[variable as usize] =
                self.values.fresh(self.variables[variable as usize].is_wide);
        }
        self.held(label)
    }

    fn node(&mut self, mut node: Node) {
        for operand in &mut node.operands {
            *operand = self.replacements.get(operand).copied().unwrap_or(*operand);
        }
        let is_promoted = |variable: u32| !self.variables[variable as usize].is_kept;
        match node.action {
            Action::End(label) if self.is_open[label.index()] => self.end_block(label),
            Action::Repeat(label) if self.is_open[label.index()] => self.end_loop(label),
            _ if !self.is_reachable => {}
            Action::Get(variable) if is_promoted(variable) => {
                self.replacements.insert(node.results[0], self.current[variable as usize]);
            }
            Action::Set(variable) if is_promoted(variable) => {
                self.current[variable as usize] = node.operands[0];
            }
            Action::Forget(_) => {}
            Action::Compute(_) => match fold::fold(&mut node, self.values) {
                Some(value) => _ = self.replacements.insert(node.results[0], value),
                None => self.hoist(node),
            },
            ref action if is_pure(action, self.is_constant) => self.hoist(node),
            Action::Block(label) => {
                self.open(label);
                self.push(node);
            }
            Action::Leave { label, when } => self.leave(label, when, node),
            Action::Loop(label) => {
                node.operands = self.held(label);
                node.results = self.renew(label);
                self.levels.push(Level::default());
                self.open(label);
                self.push(node);
            }
            _ => self.push(node),
        }
    }

    /// Moves pure work out of every loop that defines none of its operands. It cannot fail, so it may
    /// run where the kernel would have skipped it.
    fn hoist(&mut self, node: Node) {
        let key = (node.action.clone(), node.operands.clone());
        if let Some(known) = self.known.get(&key)
            && known.scope.is_none_or(|scope| self.is_open[scope.index()])
        {
            self.replacements.insert(node.results[0], known.value);
            return;
        }
        let depth = node.operands.iter().map(|&operand| self.depth(operand)).max().unwrap_or(0);
        let scope = self.levels[depth].scopes.last().copied();
        self.known.insert(key, Known { value: node.results[0], scope });
        self.push_at(depth, node);
    }

    fn leave(&mut self, label: Label, when: bool, mut node: Node) {
        match self.values[node.operands[0]].constant {
            Some(bits) if (bits != 0) != when => return,
            Some(_) => self.is_reachable = false,
            None => {}
        }
        let carried = self.held(label);
        let agreed = self.agreed[label.index()]
            .get_or_insert_with(|| carried.iter().copied().map(Some).collect());
        for (agreed, value) in agreed.iter_mut().zip(&carried) {
            *agreed = agreed.filter(|agreed| agreed == value);
        }
        node.operands.extend(carried);
        self.push(node);
    }

    fn end_block(&mut self, label: Label) {
        self.is_open[label.index()] = false;
        self.innermost().scopes.pop();
        let results = self.renew(label);
        self.push(Node::new(Action::End(label), &[], &results));
        let agreed = self.agreed[label.index()].take();
        self.is_reachable = agreed.is_some();
        // A value from within a loop has to be carried out, as it was when each invocation left.
        for (&variable, agreed) in
            self.assigned[label.index()].iter().zip(agreed.unwrap_or_default())
        {
            if let Some(value) = agreed.filter(|&value| self.depth(value) < self.levels.len()) {
                self.current[variable as usize] = value;
            }
        }
    }

    fn end_loop(&mut self, label: Label) {
        self.is_open[label.index()] = false;
        let mut body = self.levels.pop().expect("it is open").nodes;
        let next = if self.is_reachable { self.held(label) } else { body[0].results.clone() };
        body.push(Node::new(Action::Repeat(label), &next, &[]));
        self.innermost().nodes.append(&mut body);
        self.is_reachable = false;
    }
}
