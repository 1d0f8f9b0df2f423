//! How large a user's kernel may be.

use naga::{AddressSpace, Module, Statement};

use super::{Source, ir, source::MAX_NESTING};
use crate::Result;

/// Statements and expressions, once every call is inlined, as every route does.
pub(super) const MAX_INLINED_SIZE: u64 = 250_000;

/// For one value, and for the variables of one invocation.
pub(super) const MAX_PRIVATE_BYTES: u64 = 64 << 10;

/// What a function takes with all that it calls.
#[derive(Clone, Copy)]
struct Extent {
    size: u64,
    depth: usize,
    bytes: u64,
}

/// Refuses a kernel that no compiler would finish, or whose variables no device has room for.
/// Returns the bytes that an invocation's variables take.
pub(super) fn check(module: &Module, source: &Source) -> Result<u64> {
    let size_of = |ty| u64::from(ir::size_of(module, ty));
    let private =
        module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::Private);
    let private_bytes: u64 = private.map(|(_, global)| size_of(global.ty)).sum();
    let mut extents: Vec<Extent> = Vec::new();
    for function in ir::functions(module) {
        let own_bytes: u64 =
            function.local_variables.iter().map(|(_, local)| size_of(local.ty)).sum();
        let mut extent =
            Extent { size: function.expressions.len() as u64, depth: 0, bytes: own_bytes };
        for ir::Nested { statement, span, depth } in ir::statements(&function.body) {
            let called = match statement {
                Statement::Call { function, .. } => extents[function.index()],
                _ => Extent { size: 0, depth: 0, bytes: 0 },
            };
            extent = Extent {
                size: extent.size + called.size + 1,
                depth: extent.depth.max(depth + called.depth + 1),
                bytes: extent.bytes.max(own_bytes + called.bytes),
            };
            let excess = match extent {
                Extent { depth, .. } if depth > MAX_NESTING => format!(
                    "blocks, `else if`s and calls nest deeper than the limit of {MAX_NESTING}; flatten them, or use `switch`"
                ),
                Extent { size, .. } if size > MAX_INLINED_SIZE => format!(
                    "with its calls inlined the kernel is past the limit of {MAX_INLINED_SIZE} operations; use loops"
                ),
                Extent { bytes, .. } if bytes + private_bytes > MAX_PRIVATE_BYTES => {
                    format!(
                        "an invocation's variables take {} bytes, and the limit is {MAX_PRIVATE_BYTES}; keep them in a buffer",
                        bytes + private_bytes
                    )
                }
                _ => continue,
            };
            return Err(source.error_at(span, excess));
        }
        extents.push(extent);
    }
    Ok(private_bytes + extents.last().map_or(0, |entry_point| entry_point.bytes))
}
