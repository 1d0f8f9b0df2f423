//! The passes between a kernel's statements and its instructions.

mod dead_code;
mod fold;
mod fuse;
mod prologue;
mod promote;
mod selects;
mod unroll;

use super::code::{Action, Code};
use crate::shader::{Shader, SlotKind};

pub(super) fn optimize(code: &mut Code, shader: &Shader) {
    let is_constant: Vec<_> =
        shader.slots.iter().map(|slot| slot.kind != SlotKind::Write).collect();
    unroll::run(code);
    promote::run(code, &is_constant);
    dead_code::run(code);
    selects::run(code);
    prologue::run(code, &is_constant);
    fuse::run(code);
}

/// Whether its result depends only on its operands. `is_constant` says which slots are never written.
fn is_pure(action: &Action, is_constant: &[bool]) -> bool {
    match action {
        Action::Compute(_) | Action::Pick => true,
        Action::Load(place) => is_constant.get(place.memory) == Some(&true),
        _ => false,
    }
}
