//! Divides a launch into batches: boxes of invocations that run in step, one to a lane.

use smallvec::SmallVec;

use super::{
    affine::{Affine, Extent},
    code::Input,
    memory::VECTOR,
};

/// With shorter rows, fewer batches touch an image's edge, and the lanes of a batch branch more alike.
const MAX_ROW: usize = 128;

pub(super) struct Batch {
    pub extent: Extent,
    pub inputs: SmallVec<[(Input, Affine); 11]>,
}

pub(super) struct Batches {
    /// The launch and a batch, in invocations or else in workgroups.
    whole: [usize; 3],
    each: [usize; 3],
    workgroup: Option<Workgroup>,
}

#[derive(Clone, Copy)]
pub(super) struct Workgroup {
    pub size: [u32; 3],
    pub bytes: u32,
}

/// The length of equal parts that are no longer than `most`.
fn even_part(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(1)))
}

impl Batches {
    /// For a kernel that never learns which workgroup it is in, so that any box will do.
    pub fn of_invocations(whole: [usize; 3], lanes: usize) -> Self {
        let row = (lanes / (whole[1] * whole[2])).max(MAX_ROW).min(lanes) / VECTOR * VECTOR;
        let width = even_part(whole[0], row).next_multiple_of(VECTOR).min(whole[0]);
        let height = even_part(whole[1], lanes / width);
        let depth = even_part(whole[2], lanes / width / height);
        Self { whole, each: [width, height, depth], workgroup: None }
    }

    /// Flat workgroups are stacked, up to `together` of them from one line of the grid.
    pub fn of_workgroups(whole: [usize; 3], workgroup: Workgroup, together: usize) -> Self {
        let mut each = [1; 3];
        if workgroup.size[2] == 1
            && let Some(axis) = (0..3).find(|&axis| whole[axis] > 1)
        {
            each[axis] = even_part(whole[axis], together);
        }
        Self { whole, each, workgroup: Some(workgroup) }
    }

    pub fn len(&self) -> usize {
        (0..3).fold(1, |all, axis| all.saturating_mul(self.whole[axis].div_ceil(self.each[axis])))
    }

    /// In the largest one.
    pub fn lanes(&self) -> usize {
        let invocations = self.workgroup.map_or(1, |workgroup| workgroup.size.iter().product());
        self.each.iter().product::<usize>() * invocations as usize
    }

    pub fn workgroup_bytes(&self) -> usize {
        let bytes = self.workgroup.map_or(0, |workgroup| workgroup.bytes);
        self.each.iter().product::<usize>() * bytes as usize
    }

    pub fn get(&self, mut number: usize) -> Batch {
        let mut first = [0; 3];
        let mut counts = [0; 3];
        for axis in 0..3 {
            let parts = self.whole[axis].div_ceil(self.each[axis]);
            let start = number % parts * self.each[axis];
            number /= parts;
            first[axis] = start as u32;
            counts[axis] = self.each[axis].min(self.whole[axis] - start) as u32;
        }
        let mut batch = Batch { extent: counts, inputs: SmallVec::new() };
        let along = |axis: usize| std::array::from_fn(|other| u32::from(other == axis));
        let Some(Workgroup { size, bytes }) = self.workgroup else {
            (0..3).for_each(|axis| batch.set(Input::GlobalId(axis), first[axis], along(axis)));
            return batch;
        };

        // The last axis is either the workgroup's own, or that of the stack.
        let stacked: u32 = counts.iter().product();
        let own = u32::from(stacked == 1);
        batch.extent = [size[0], size[1], size[2] * stacked];
        for axis in 0..3 {
            let [x, y, z] = along(axis);
            let step = u32::from(counts[axis] > 1);
            batch.set(Input::LocalId(axis), 0, [x, y, z * own]);
            batch.set(Input::WorkgroupId(axis), first[axis], [0, 0, step]);
            let steps = [x, y, z * own + step * size[axis]];
            batch.set(Input::GlobalId(axis), first[axis] * size[axis], steps);
        }
        batch.set(Input::LocalIndex, 0, [1, size[0], size[0] * size[1] * own]);
        batch.set(Input::WorkgroupMemory, 0, [0, 0, bytes * (1 - own)]);
        batch
    }
}

impl Batch {
    fn set(&mut self, input: Input, first: u32, steps: [u32; 3]) {
        // A value that only changes along an axis of one lane is uniform.
        let steps = std::array::from_fn(|axis| steps[axis] * u32::from(self.extent[axis] > 1));
        self.inputs.push((input, Affine { first, steps }));
    }
}
