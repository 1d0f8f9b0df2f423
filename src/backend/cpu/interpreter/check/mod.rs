//! The checker. It watches one workgroup at a time, and stops at its first finding.

mod print;
mod races;

use std::fmt;

use naga::{Barrier, Span};
use rustc_hash::FxHashMap;

use self::{
    print::Printer,
    races::{Race, Races, Visit},
};
use super::{
    code::{Label, Place},
    machine::Observation,
};
use crate::{
    Error, Result,
    shader::{CheckOptions, Shader, scalar::Kind},
};

/// A point in a kernel that the checker is told of.
pub(super) struct Site {
    pub span: Span,
    /// It is empty if there is none.
    pub variable: Box<str>,
    pub event: Event,
}

pub(super) enum Event {
    /// Of an index of this kind, and a length.
    Index(Kind),
    /// Of an offset.
    Access(Access),
    Barrier(Barrier),
    LoopStart(Label),
    LoopStep(Label),
    /// Of whether a result has a NaN, and whether its operands had one.
    Nan,
    Print {
        format: Box<str>,
        kinds: Vec<Kind>,
    },
}

pub(super) struct Access {
    pub places: Vec<Place>,
    pub is_write: bool,
    pub is_workgroup_memory: bool,
}

pub(super) struct Checker<'a> {
    shader: &'a Shader,
    options: CheckOptions,
    sites: &'a [Site],
    workgroups: [u32; 3],
    /// The one that is running, counted along x first.
    workgroup: u64,
    races: Races,
    steps: FxHashMap<Label, u64>,
    printer: Printer,
}

/// Its id along each axis, of something that is counted along x first.
fn id(number: u64, sizes: [u32; 3]) -> [u64; 3] {
    let [width, height, _] = sizes.map(u64::from);
    [number % width, number / width % height, number / width / height]
}

impl<'a> Checker<'a> {
    pub fn new(
        shader: &'a Shader,
        options: CheckOptions,
        sites: &'a [Site],
        workgroups: [u32; 3],
    ) -> Self {
        Self {
            shader,
            options,
            sites,
            workgroups,
            workgroup: 0,
            races: Races::default(),
            steps: FxHashMap::default(),
            printer: Printer::default(),
        }
    }

    pub fn start_workgroup(&mut self, number: u64) {
        self.workgroup = number;
        self.races.start_workgroup();
    }

    fn invocation(&self, workgroup: u64, lane: usize) -> impl fmt::Display {
        let size = self.shader.workgroup_size();
        let local = id(lane as u64, size);
        let workgroup = id(workgroup, self.workgroups);
        let global = [0, 1, 2].map(|axis| workgroup[axis] * u64::from(size[axis]) + local[axis]);
        fmt::from_fn(move |f| {
            write!(f, "invocation {global:?} (local {local:?} of workgroup {workgroup:?})")
        })
    }

    fn finding(&self, site: &Site, lane: usize, what: fmt::Arguments<'_>) -> Error {
        let invocation = self.invocation(self.workgroup, lane);
        self.shader.source.error_at(site.span, format_args!("{invocation} {what}"))
    }

    pub fn observe(&mut self, seen: &Observation<'_>) -> Result<()> {
        let site = &self.sites[seen.site];
        let variable = |word: &'static str| {
            fmt::from_fn(move |f| match &*site.variable {
                "" => Ok(()),
                name => write!(f, " {word} `{name}`"),
            })
        };
        let mut lanes = seen.active.lanes();
        match site.event {
            Event::Index(kind) => {
                if let Some(lane) = lanes.find(|&lane| seen.get(0, lane) >= seen.get(1, lane)) {
                    let (bits, len) = (seen.get(0, lane), seen.get(1, lane));
                    let index: i128 = match kind {
                        Kind::I32 => (bits as i32).into(),
                        Kind::I64 => (bits as i64).into(),
                        _ => bits.into(),
                    };
                    let what = format_args!(
                        "is out of range{}: the index is {index}, and the length is {len}; test the index first",
                        variable("of")
                    );
                    return Err(self.finding(site, lane, what));
                }
            }
            Event::Access(ref access) => {
                for lane in lanes {
                    let visit = self.races.visit(self.workgroup, lane, seen.site);
                    if let Err(race) = self.races.access(access, seen.get(0, lane) as u32, visit) {
                        return Err(self.race(site, access, visit, race));
                    }
                }
            }
            Event::Barrier(barrier) => self.races.barrier(barrier, seen.active),
            Event::LoopStart(label) => _ = self.steps.insert(label, 0),
            Event::LoopStep(label) => {
                let steps = self.steps.entry(label).or_default();
                *steps += 1;
                let limit = self.options.max_loop_steps;
                if *steps > limit {
                    let what = format_args!(
                        "has taken more than {limit} steps of this loop; make it end, or raise the checker's limit"
                    );
                    return Err(self.finding(site, lanes.next().unwrap_or(0), what));
                }
            }
            Event::Nan => {
                if let Some(lane) = lanes.find(|&lane| seen.get(0, lane) > seen.get(1, lane)) {
                    let what = format_args!(
                        "makes a NaN{}, from operands that have none",
                        variable("for")
                    );
                    return Err(self.finding(site, lane, what));
                }
            }
            Event::Print { ref format, ref kinds } => {
                for lane in lanes {
                    let arguments =
                        kinds.iter().enumerate().map(|(at, &kind)| (kind, seen.get(at, lane)));
                    self.printer.print(format, arguments);
                }
            }
        }
        Ok(())
    }

    fn race(
        &self,
        site: &Site,
        access: &Access,
        visit: Visit,
        Race { earlier, was_write }: Race,
    ) -> Error {
        let verb = if access.is_write { "writes" } else { "reads" };
        let earlier_verb = if was_write { "writes" } else { "reads" };
        let advice = match access.is_workgroup_memory {
            _ if earlier.workgroup != visit.workgroup => {
                "nothing orders two workgroups, so use atomics, another buffer or a second launch"
            }
            true => "put `workgroupBarrier()` between them, or use atomics",
            false => "put `storageBarrier()` between them, or use atomics",
        };
        let other = self.invocation(earlier.workgroup, earlier.lane.into());
        let position = self.shader.source.position(self.sites[earlier.site as usize].span);
        let what = format_args!(
            "is in a data race on `{}`: it {verb} what {other} {earlier_verb} at {position}; {advice}",
            site.variable
        );
        self.finding(site, visit.lane.into(), what)
    }
}
