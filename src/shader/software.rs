//! Refuses the users' kernels that a software driver would run wrongly, die on, or not finish compiling.

use naga::{AddressSpace, Block, Span, Statement};

use super::{Shader, extent, ir};
use crate::{DeviceInfo, Result, platform::threads};

/// llvmpipe keeps the conditions of this many branches, and takes any further ones as true.
const MAX_BRANCH_DEPTH: usize = 79;

fn refuse(
    shader: &Shader,
    span: Span,
    device: &DeviceInfo,
    what: &str,
    way_out: &str,
) -> Result<()> {
    let message = format!(
        "the driver of {device} {what}. {way_out}, or choose another device, such as `cpu`"
    );
    Err(shader.source.error_at(span, message))
}

/// Its compile time grows steeply with an array's length. Past `max_array_bytes` it is over ten seconds.
pub(crate) fn check_for_llvmpipe(
    shader: &Shader,
    device: &DeviceInfo,
    max_array_bytes: u32,
) -> Result<()> {
    let module = &shader.module;
    let mut depths = Vec::new();
    for function in ir::functions(module) {
        depths.push(Branching::of(&function.body, &depths).depth);
    }
    if let Some(depth) = depths.pop().filter(|&depth| depth > MAX_BRANCH_DEPTH) {
        let what = format!(
            "goes wrong past {MAX_BRANCH_DEPTH} nested branches, and this kernel has {depth}, counting each `else if`, `case`, and early `return` or `continue`"
        );
        return refuse(shader, Span::UNDEFINED, device, &what, "Look the values up in an array");
    }
    let private = (module.global_variables.iter())
        .filter(|(_, global)| global.space == AddressSpace::Private)
        .map(|(handle, global)| (global.ty, module.global_variables.get_span(handle)));
    let local = ir::functions(module).flat_map(|function| {
        let locals = &function.local_variables;
        locals.iter().map(|(handle, local)| (local.ty, locals.get_span(handle)))
    });
    for (ty, span) in private.chain(local) {
        let bytes = ir::size_of(module, ty);
        if bytes > max_array_bytes {
            let what = format!(
                "takes minutes to compile a variable of {bytes} bytes; its limit is {max_array_bytes}"
            );
            return refuse(shader, span, device, &what, "Keep it in a buffer");
        }
    }
    Ok(())
}

#[cfg_attr(not(opencl), expect(dead_code))]
pub(crate) fn is_pocl(device: &DeviceInfo) -> bool {
    !device.kind.is_gpu() && device.driver.contains("Portable Computing Language")
}

/// PoCL keeps the variables of a whole workgroup on one thread's stack.
#[cfg_attr(not(opencl), expect(dead_code))]
pub(crate) fn check_for_pocl(shader: &Shader, device: &DeviceInfo) -> Result<()> {
    let invocations: u64 = shader.workgroup_size().into_iter().map(u64::from).product();
    let bytes = extent::check(&shader.module, &shader.source)? * invocations;
    let room = threads::default_stack_bytes() / 8 * 7;
    if bytes > room {
        let what = format!(
            "has room for {room} bytes of variables in a workgroup, and this kernel's take {bytes}"
        );
        return refuse(
            shader,
            Span::UNDEFINED,
            device,
            &what,
            "Keep them in a buffer, use smaller workgroups",
        );
    }
    Ok(())
}

/// How a block nests once a compiler has made its control flow structured.
#[derive(Clone, Copy, Default)]
struct Branching {
    depth: usize,
    /// Whether it may skip what follows, which then becomes a branch of its own.
    may_leave: bool,
}

impl Branching {
    /// `called` has the depth of each function.
    fn of(block: &Block, called: &[usize]) -> Self {
        let mut all = Self::default();
        let mut exits = 0;
        for statement in block {
            let (mut depth, mut may_leave) = match statement {
                Statement::Call { function, .. } => (called[function.index()], false),
                Statement::Return { .. } | Statement::Continue => (0, true),
                _ => (0, false),
            };
            for (position, child) in ir::children(statement).into_iter().enumerate() {
                let inner = Self::of(child, called);
                let around = match statement {
                    Statement::If { .. } => 1,
                    Statement::Switch { .. } => position + 1,
                    _ => 0,
                };
                (depth, may_leave) =
                    (depth.max(around + inner.depth), may_leave || inner.may_leave);
            }
            all =
                Self { depth: all.depth.max(exits + depth), may_leave: all.may_leave || may_leave };
            exits += usize::from(may_leave);
        }
        all
    }
}
