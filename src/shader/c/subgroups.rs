//! Subgroup calls, all of which are built on one shuffle.
//!
//! In CUDA a subgroup is a warp. In OpenCL it is the driver's, if that can shuffle, and otherwise 32
//! invocations that exchange values through workgroup memory. Each helper's last parameter, `lanes`, is
//! the warp's mask, or that memory.

use naga::{
    BinaryOperator, BuiltIn, CollectiveOperation, Expression, GatherMode, Handle, MathFunction,
    Scalar, Statement, SubgroupOperation, TypeInner,
};

use super::{Body, Dialect, Unit};
use crate::shader::{
    ir::{self, Constant},
    scalar::{Kind, Operation},
};

/// The parameter by which every function reaches the memory for exchanges.
pub(super) const EXCHANGE: &str = "anygpu_exchange";

const NATIVE: &str = "\
#ifdef cl_intel_subgroups
#define SHUFFLE intel_sub_group_shuffle
#else
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define SHUFFLE sub_group_shuffle
#endif
#define LANE get_sub_group_local_id()
#define SUBGROUP get_sub_group_id()
#define SUBGROUPS get_num_sub_groups()
#define SUBGROUP_SIZE get_max_sub_group_size()
#define PRESENT get_sub_group_size()
typedef u32 Lanes;";

impl Unit<'_> {
    /// `PRESENT` is how many lanes this subgroup has, which in the last may be fewer than its size.
    fn declare_subgroups(&mut self) {
        self.declare("subgroups".into(), |unit, _| {
            if unit.dialect == Dialect::OpenClWithShuffles {
                return NATIVE.into();
            }
let index = unit.local_index();
let invocations = unit.shader.invocations();
            let present = if invocations.is_multiple_of(32) { "32u".into() } else { format!("min(32u, {invocations}u - 32u * SUBGROUP)") };
            format!(
                "#define LOCAL_INDEX ({index})\n#define LANE (LOCAL_INDEX % 32u)\n#define SUBGROUP (LOCAL_INDEX / 32u)\n\
                 #define SUBGROUPS {}u\n#define SUBGROUP_SIZE 32u\n#define PRESENT {present}\ntypedef {} Lanes;",
                invocations.div_ceil(32),
                unit.dialect.pick("u32", "__local u64*")
            )
        });
    }

    /// The mask of a whole warp, or of as much of one as the workgroup has left.
    pub(super) fn all_lanes(&mut self) -> &'static str {
        self.declare_subgroups();
        "(~0u >> (32u - PRESENT))"
    }

    pub(super) fn subgroup_input(&mut self, input: BuiltIn) -> String {
        self.declare_subgroups();
        match input {
            BuiltIn::SubgroupInvocationId => "LANE",
            BuiltIn::SubgroupId => "SUBGROUP",
            BuiltIn::NumSubgroups => "SUBGROUPS",
            _ => "SUBGROUP_SIZE",
        }
        .into()
    }

    /// `NAME(x, source, lanes)`. A source that is absent gives any value.
    fn shuffle(&mut self, kind: Kind) -> String {
        self.declare(format!("shuffle_{}", kind.name()), |unit, name| {
            let [ty, carrier] = [kind, if kind.bytes() < 4 { Kind::U32 } else { kind }].map(|kind| unit.scalar_name(kind));
            let barrier = unit.dialect.barrier();
            let body = match unit.dialect {
                Dialect::Cuda => format!("return ({ty})__shfl_sync(lanes, ({carrier})x, source % 32u);"),
                Dialect::OpenClWithShuffles => format!("return ({ty})SHUFFLE(({carrier})x, min(source, PRESENT - 1u));"),
                Dialect::OpenCl => format!(
                    "__local {carrier}* values = (__local {carrier}*)lanes + 32u * SUBGROUP;\n    values[LANE] = x;\n    {barrier}\n    \
                     const {carrier} value = values[min(source, PRESENT - 1u)];\n    {barrier}\n    return ({ty})value;"
                ),
            };
            format!("FUNCTION {ty} {name}({ty} x, u32 source, Lanes lanes) {{\n    {body}\n}}")
        })
    }

    /// `NAME(x, lanes)`.
    fn collective(
        &mut self,
        op: SubgroupOperation,
        how: CollectiveOperation,
        scalar: Scalar,
        is_divergent: bool,
    ) -> String {
        let kind = Kind::of(scalar);
        let inner = &TypeInner::Scalar(scalar);
        let name =
            format!("{how:?}_{op:?}_{}{}", kind.name(), if is_divergent { "_of_some" } else { "" })
                .to_lowercase();
        self.declare(name, |unit, name| {
let ty = unit.scalar_name(kind);
let shuffle = unit.shuffle(kind);
            let combined = unit.operation(operation(op), &[inner; 2], &["earlier".into(), "x".into()], inner);
            let identity = naga::Literal::new(u8::from(op == SubgroupOperation::Mul), scalar).map_or(Constant { kind, bits: 0 }, Constant::of);
            let identity = unit.literal(identity);
            let mut lines = Vec::new();
            if is_divergent {
                // Any lanes may be absent, so each that is there is asked in turn.
                let is_taken = match how {
                    CollectiveOperation::Reduce => "true",
                    CollectiveOperation::InclusiveScan => "source <= LANE",
                    CollectiveOperation::ExclusiveScan => "source < LANE",
                };
                lines.extend([
                    format!("if (lanes == ~0u) return {}(x, lanes);", unit.collective(op, how, scalar, false)),
                    format!("const {ty} own = x;\n    {ty} earlier = {identity};"),
                    "for (u32 rest = lanes; rest != 0u; rest &= rest - 1u) {".into(),
                    format!("    const u32 source = __ffs(rest) - 1;\n        x = {shuffle}(own, source, lanes);"),
                    format!("    if ({is_taken}) earlier = rest == lanes ? x : {combined};"),
                    "}\n    return earlier;".into(),
                ]);
            } else {
                let steps = if unit.dialect == Dialect::OpenClWithShuffles { 7 } else { unit.shader.invocations().min(32).next_power_of_two().ilog2() };
                lines.push(format!("{ty} earlier;"));
                lines.extend((0..steps).map(|step| 1 << step).map(|distance| {
                    format!("earlier = {shuffle}(x, LANE - {distance}u, lanes);\n    x = LANE >= {distance}u ? {combined} : x;")
                }));
                lines.push(match how {
                    CollectiveOperation::Reduce => format!("return {shuffle}(x, PRESENT - 1u, lanes);"),
                    CollectiveOperation::InclusiveScan => "return x;".into(),
                    CollectiveOperation::ExclusiveScan => format!("earlier = {shuffle}(x, LANE - 1u, lanes);\n    return LANE == 0u ? {identity} : earlier;"),
                });
            }
            format!("FUNCTION {ty} {name}({ty} x, Lanes lanes) {{\n    {}\n}}", lines.join("\n    "))
        })
    }
}

fn operation(op: SubgroupOperation) -> Operation {
    match op {
        SubgroupOperation::Add => Operation::Binary(BinaryOperator::Add),
        SubgroupOperation::Mul => Operation::Binary(BinaryOperator::Multiply),
        SubgroupOperation::Min => Operation::Math(MathFunction::Min),
        SubgroupOperation::Max => Operation::Math(MathFunction::Max),
        SubgroupOperation::All | SubgroupOperation::And => Operation::Binary(BinaryOperator::And),
        SubgroupOperation::Any | SubgroupOperation::Or => {
            Operation::Binary(BinaryOperator::InclusiveOr)
        }
        SubgroupOperation::Xor => Operation::Binary(BinaryOperator::ExclusiveOr),
    }
}

impl Body<'_, '_> {
    /// `mask` has the lanes that are here, in a function that keeps track of them.
    pub(super) fn subgroup_call(&mut self, statement: &Statement, mask: Option<&str>) {
        self.unit.declare_subgroups();
        let dialect = self.unit.dialect;
        let word = &TypeInner::Scalar(Scalar::U32);
        let is_divergent = self.unit.divergent.iter().any(|call| std::ptr::eq(*call, statement));
        let lanes: String = match dialect {
            Dialect::Cuda => mask.filter(|_| is_divergent).unwrap_or(self.unit.all_lanes()).into(),
            Dialect::OpenCl => EXCHANGE.into(),
            Dialect::OpenClWithShuffles => "0u".into(),
        };
        match *statement {
            Statement::SubgroupCollectiveOperation { op, collective_op, argument, result } => self
                .for_each_scalar(argument, result, |unit, scalar, x| {
                    format!(
                        "{}({x}, {lanes})",
                        unit.collective(op, collective_op, scalar, is_divergent)
                    )
                }),
            Statement::SubgroupGather { mut mode, argument, result } => {
                let index = ir::gather_index(&mut mode)
                    .map(|index| format!("(u32){}", self.value(*index)))
                    .unwrap_or_default();
                let source = match mode {
                    GatherMode::BroadcastFirst => {
                        dialect.pick(format!("__ffs({lanes}) - 1"), "0u".into())
                    }
                    GatherMode::Broadcast(_) | GatherMode::Shuffle(_) => index,
                    GatherMode::ShuffleDown(_) => format!("LANE + {index}"),
                    GatherMode::ShuffleUp(_) => format!("LANE - {index}"),
                    GatherMode::ShuffleXor(_) => format!("LANE ^ {index}"),
                    GatherMode::QuadBroadcast(_) => format!("LANE / 4u * 4u + {index}"),
                    GatherMode::QuadSwap(direction) => format!("LANE ^ {}u", direction as u32 + 1),
                };
                let source = self.keep(&Some("source".into()), word, &source);
                self.for_each_scalar(argument, result, |unit, scalar, x| {
                    format!("{}({x}, {source}, {lanes})", unit.shuffle(Kind::of(scalar)))
                })
            }
            Statement::SubgroupBallot { result, predicate } => {
                let holds = predicate.map_or("true".into(), |predicate| self.simple(predicate));
                let words = [0, 1, 2, 3].map(|number| {
                    let value = match (dialect, number) {
                        (Dialect::Cuda, 0) => format!("__ballot_sync({lanes}, {holds})"),
                        (Dialect::OpenCl, 0) | (Dialect::OpenClWithShuffles, _) => {
                            let any = self.unit.collective(SubgroupOperation::Or, CollectiveOperation::Reduce, Scalar::U32, false);
                            format!("{any}(({holds} && LANE / 32u == {number}u) ? 1u << LANE % 32u : 0u, {lanes})")
                        }
                        _ => return "0u".into(),
                    };
                    self.keep(&None, word, &value)
                });
                let ballot = self.unit.compose(self.type_of(result), &words);
                self.define(Some(result), &ballot);
            }
            _ => self.line(match dialect {
                Dialect::Cuda => format!("__syncwarp({lanes});"),
                Dialect::OpenCl => dialect.barrier().into(),
                Dialect::OpenClWithShuffles => format!("sub_group_{}", dialect.barrier()),
            }),
        }
    }

    fn for_each_scalar(
        &mut self,
        argument: Handle<Expression>,
        result: Handle<Expression>,
        call: impl Fn(&mut Unit<'_>, Scalar, &str) -> String,
    ) {
        let ty = self.type_of(argument);
        let value = self.simple(argument);
        let scalar = ty.scalar().expect("subgroups exchange scalars and vectors");
        let each = (0..ir::leaves(self.unit.module, ty).len()).map(|index| {
            let own = self.unit.scalar_of(&value, ty, index);
            let text = call(self.unit, scalar, &own);
            self.keep(&None, &TypeInner::Scalar(scalar), &text)
        });
        let scalars = each.collect();
        let composed = self.unit.compose_scalars(ty, scalars);
        self.define(Some(result), &composed);
    }
}
