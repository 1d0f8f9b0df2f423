//! Normalises rows: held in registers, read twice, or shared among workgroups.

use super::{Gpu, LIGHT_CHAIN, Operand, StridedLaunch};
use crate::{
    DType, Error, Result,
    backend::{
        Backend, KernelName,
        gpu::{
            ACCEPTED,
            teams::{BUSY, STARVED, Teams},
        },
    },
    layout::Layout,
    op::{Chain, Fused, Normalization, Normalize, Op},
    shader::builtin::{KernelKind, RowPass},
    storage::Storage,
};

/// The most chunks that a team takes in turn, which bounds the rounding error and the loops.
const MAX_CHUNKS: usize = 256;

/// Going through this many chunks twice takes about as long as a second launch.
const CHUNKS_PER_LAUNCH: usize = 4;

/// The fields of `Summary` in `shaders/normalize.wgsl`.
const SUMMARY_LEN: usize = 5;

/// Workgroup memory for each invocation: two partial results, and a summary.
const SHARED_BYTES: usize = 2 * 16 + 4 * SUMMARY_LEN;

struct Plan {
    teams: Teams,
    /// How many values a lane holds.
    held: usize,
    is_one_chunk: bool,
}

impl Gpu {
    pub(in crate::backend::gpu) fn can_normalize(
        &self,
        op: &Normalize,
        epilogue: Option<&Chain>,
    ) -> bool {
        match epilogue.map(|epilogue| epilogue.viewed(&op.place)) {
            Some(None) => false,
            viewed => self.plan_rows(op, viewed.flatten().as_ref()).is_some(),
        }
    }

    /// The epilogue has the operation's shape.
    fn plan_rows(&self, op: &Normalize, epilogue: Option<&Chain>) -> Option<Plan> {
        let fused = Fused { op: Op::Normalize(op), epilogue };
        let limits = &self.tuning.limits();
        let columns = op.columns();
        let rows = op.chain.len() / columns;
        let last = op.place.rank() - 1;
        let widest = Teams::max_lanes(limits, SHARED_BYTES);
        // Along any axis but the innermost, it is neighbouring rows that read neighbouring memory.
        let is_interleaved = op.place.strides[last] > 1 && columns > 1;
        let most = if is_interleaved { widest.div_ceil(8) } else { widest };
        let held = match columns {
            _ if columns <= 8 || op.chain.instructions() > LIGHT_CHAIN => 8,
            _ if (16 * most + 1..=32 * most).contains(&columns) => 32,
            _ => 16,
        };
        let lanes = columns.div_ceil(held).next_power_of_two().min(most);
        let mut teams = Teams { lanes, is_interleaved, ..Teams::single(limits) };
        let chunks = |teams: Teams| columns.div_ceil(held * teams.lanes);
        let is_starved = rows * lanes < STARVED && chunks(teams) > CHUNKS_PER_LAUNCH;
        let sources = fused.sources();
        let buffers = fused.output_dtypes().count() + sources.len();
        if (is_starved || chunks(teams) > MAX_CHUNKS)
            && widest > 1
            && buffers < limits.max_bindings as usize
        {
            (teams.lanes, teams.is_interleaved) = (widest, false);
            let wanted = (BUSY / (rows * widest)).max(chunks(teams).div_ceil(MAX_CHUNKS));
            let room = self.planner.max_span(4) / SUMMARY_LEN;
            teams.parts = wanted
                .min(chunks(teams))
                .min(widest)
                .min(room)
                .min(limits.max_workgroups[1] as usize);
        }

        let row_fits = |dtype, layout: &Layout| self.holds_line(dtype, layout, layout.rank() - 1);
        let is_possible = op.chain.dtype().wide() == DType::F32
            && buffers <= limits.max_bindings as usize
            && chunks(teams).div_ceil(teams.parts) <= MAX_CHUNKS
            && fused.output_dtypes().all(|dtype| row_fits(dtype, &op.place))
            && sources.iter().all(|(source, layout)| row_fits(source.dtype, layout));
        is_possible.then_some(Plan { teams, held, is_one_chunk: chunks(teams) == 1 })
    }

    pub(in crate::backend::gpu) fn normalize(
        &self,
        op: &Normalize,
        epilogue: Option<&Chain>,
        outputs: &[Storage],
    ) -> Result<KernelName> {
        let epilogue = epilogue.map(|chain| chain.viewed(&op.place).expect(ACCEPTED));
        let Plan { teams, held, is_one_chunk } =
            self.plan_rows(op, epilogue.as_ref()).ok_or_else(|| {
                let reason =
                    "its workgroups have had to shrink, too far for rows this long; try once more";
                Error::Driver { device: self.stream.info.to_string(), reason: reason.into() }
            })?;
        let mut chain = op.chain.clone().cast(DType::F32);
        let middle = Some(chain.last());
        if let Some(epilogue) = &epilogue {
            chain = chain.followed_by(epilogue);
        }
        let shape = &op.chain.shape;
        let last = op.place.rank() - 1;

        let formula = op.normalization.into();
        let kind = |packs, pass| KernelKind::Normalize { formula, packs, pass };
        let output = Operand::new(&outputs[0], op.place.clone());
        let mut strided = StridedLaunch::fused(
            self,
            &chain,
            middle,
            output,
            &outputs[1..],
            kind(1, RowPass::Held),
            Some(last),
        );
        let packs = (held / strided.width) as u32;
        strided.teams = teams;
        if let Normalization::Layer { epsilon } | Normalization::Rms { epsilon } = op.normalization
        {
            strided.epsilon = epsilon as f32;
        }
        if teams.parts == 1 {
            strided.kind =
                kind(packs, if is_one_chunk { RowPass::Held } else { RowPass::ReadTwice });
            return self.launch_strided(&strided);
        }

        let each = teams.parts * SUMMARY_LEN;
        let mut layout = Layout::contiguous(&[&shape[..last], &[each]].concat());
        let summaries = self.allocate(DType::F32, layout.len())?;
        (layout.shape[last], layout.strides[last]) = (shape[last], 0);
        strided.operands.push(Operand { overhang: each - 1, ..Operand::new(&summaries, layout) });
        strided.teams.part_stride = SUMMARY_LEN;
        strided.kind = kind(packs, RowPass::SummarizeParts);
        self.launch_strided(&strided)?;
        strided.kind = kind(packs, RowPass::WriteParts);
        self.launch_strided(&strided)
    }
}
