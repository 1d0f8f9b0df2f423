//! Leaves only pointer parameters that every route takes: those to whole variables of functions.
//!
//! A function gets a copy for each kind of place that its callers point it to. The copy names the
//! variable itself, and is passed just the indices on the way from there.

use std::collections::HashMap;

use naga::{
    Arena, Expression, Function, FunctionArgument, GlobalVariable, Handle, Module, Scalar, Span,
    Statement, Type, TypeInner, UniqueArena,
};

use super::{Source, edit, extent::MAX_INLINED_SIZE};
use crate::Result;

/// What a pointer points to.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    root: Root,
    /// A member or a constant index, or `None` for an index that is passed.
    steps: Vec<Option<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root {
    Global(Handle<GlobalVariable>),
    /// A caller's variable, which is passed as a pointer of this type.
    Passed(Handle<Type>),
}

/// For each parameter. `None` leaves one as it is.
type Places = Vec<Option<Place>>;

struct Copier<'a> {
    originals: &'a Arena<Function>,
    types: &'a mut UniqueArena<Type>,
    functions: &'a mut Arena<Function>,
    copies: HashMap<(Handle<Function>, Places), Handle<Function>>,
    size: u64,
}

pub(super) fn resolve(module: &mut Module, source: &Source) -> Result<()> {
    let takes_pointers = |function: &Function| {
        function
            .arguments
            .iter()
            .any(|argument| module.types[argument.ty].inner.pointer_space().is_some())
    };
    let plain: Vec<_> = module
        .functions
        .iter()
        .filter(|(_, function)| !takes_pointers(function))
        .map(|(handle, _)| handle)
        .collect();
    if plain.len() == module.functions.len() {
        return Ok(());
    }
    let originals = &module.functions.take();
    let mut copier = Copier {
        originals,
        types: &mut module.types,
        functions: &mut module.functions,
        copies: HashMap::new(),
        size: 0,
    };
    for handle in plain {
        copier.copy(handle, vec![None; originals[handle].arguments.len()]);
    }
    for entry in module.entry_points.iter_mut() {
        copier.redirect_calls(&mut entry.function);
    }
    if copier.size > MAX_INLINED_SIZE {
        let message = format!(
            "with a copy of each function for the places that it is pointed to, the kernel is past the limit of {MAX_INLINED_SIZE} operations; use loops"
        );
        return Err(source.error_at(Span::UNDEFINED, message));
    }
    Ok(())
}

impl Copier<'_> {
    fn copy(&mut self, original: Handle<Function>, places: Places) -> Handle<Function> {
        let key = (original, places);
        if let Some(&known) = self.copies.get(&key) {
            return known;
        }
        let mut function = self.originals[original].clone();
        self.size += function.expressions.len() as u64 + 1;
        if self.size <= MAX_INLINED_SIZE {
            self.spell_out(&mut function, &key.1);
            self.redirect_calls(&mut function);
        }
        let copy = self.functions.append(function, self.originals.get_span(original));
        self.copies.insert(key, copy);
        copy
    }

    fn spell_out(&mut self, function: &mut Function, places: &Places) {
        if places.iter().all(Option::is_none) {
            return;
        }
        let word = self
            .types
            .insert(Type { name: None, inner: TypeInner::Scalar(Scalar::U32) }, Span::UNDEFINED);
        let mut firsts = Vec::new();
        for (argument, place) in std::mem::take(&mut function.arguments).into_iter().zip(places) {
            firsts.push(function.arguments.len() as u32);
            let Some(Place { root, steps }) = place else {
                function.arguments.push(argument);
                continue;
            };
            let passed = if let Root::Passed(ty) = *root { Some(ty) } else { None };
            let types =
                passed.into_iter().chain(steps.iter().filter(|step| step.is_none()).map(|_| word));
            function.arguments.extend(types.map(|ty| FunctionArgument { ty, ..argument.clone() }));
        }
        edit::expressions(function, |_, expression, arena| {
            let Expression::FunctionArgument(old) = *expression else { return };
            let mut arguments = (firsts[old as usize]..).map(Expression::FunctionArgument);
            let mut next = || arguments.next().expect("the range has no end");
            let place = places[old as usize].as_ref();
            *expression = if let Some(Place { root: Root::Global(global), .. }) = place {
                Expression::GlobalVariable(*global)
            } else {
                next()
            };
            for step in place.iter().flat_map(|place| &place.steps) {
                let base = arena.append(expression.clone(), Span::UNDEFINED);
                *expression = match *step {
                    Some(index) => Expression::AccessIndex { base, index },
                    None => {
                        Expression::Access { base, index: arena.append(next(), Span::UNDEFINED) }
                    }
                };
            }
        });
    }

    fn redirect_calls(&mut self, caller: &mut Function) {
        let mut body = std::mem::take(&mut caller.body);
        edit::statements(&mut body, &mut |mut statement| {
            let Statement::Call { function, arguments, result } = &mut statement else {
                return vec![statement];
            };
            let mut before = Vec::new();
            let mut places = Places::new();
            let declared = self.originals[*function].arguments.iter().map(|argument| argument.ty);
            for (given, ty) in std::mem::take(arguments)
                .into_iter()
                .zip(declared.map(Some).chain(std::iter::repeat(None)))
            {
                let is_pointer =
                    ty.is_some_and(|ty| self.types[ty].inner.pointer_space().is_some());
                let place = is_pointer
                    .then(|| self.locate(caller, given, arguments, &mut before))
                    .flatten();
                // The validator refuses what is no place.
                arguments.extend(place.is_none().then_some(given));
                places.push(place);
            }
            places.resize(self.originals[*function].arguments.len(), None);
            *function = self.copy(*function, places);
            for &result in result.iter() {
                caller.expressions[result] = Expression::CallResult(*function);
            }
            before.push(statement);
            before
        });
        caller.body = body;
    }

    /// Adds to `passed` what the callee needs to find the place, and to `before` what computes that.
    fn locate(
        &mut self,
        caller: &mut Function,
        pointer: Handle<Expression>,
        passed: &mut Vec<Handle<Expression>>,
        before: &mut Vec<Statement>,
    ) -> Option<Place> {
        let (base, step) = match caller.expressions[pointer] {
            Expression::GlobalVariable(global) => {
                return Some(Place { root: Root::Global(global), steps: Vec::new() });
            }
            Expression::AccessIndex { base, index } => (base, Ok(index)),
            Expression::Access { base, index } => (base, Err(index)),
            ref whole => {
                let ty = match *whole {
                    Expression::FunctionArgument(number) => caller.arguments[number as usize].ty,
                    Expression::LocalVariable(local) => {
                        let inner = TypeInner::Pointer {
                            base: caller.local_variables[local].ty,
                            space: naga::AddressSpace::Function,
                        };
                        self.types.insert(Type { name: None, inner }, Span::UNDEFINED)
                    }
                    _ => return None,
                };
                self.types[ty].inner.pointer_space()?;
                passed.push(pointer);
                return Some(Place { root: Root::Passed(ty), steps: Vec::new() });
            }
        };
        let mut place = self.locate(caller, base, passed, before)?;
        place.steps.push(step.ok());
        if let Err(expr) = step {
            let index = caller
                .expressions
                .append(Expression::As { expr, target: Scalar::U32 }, Span::UNDEFINED);
            before.push(edit::emit(index));
            passed.push(index);
        }
        Some(place)
    }
}
