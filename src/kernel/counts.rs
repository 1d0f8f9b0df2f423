//! Workgroup counts that are on the device.

use crate::{DType, Error, Result, Tensor};

/// As three u32. If any is past the device's limits they are zeros, and what depends on them is an error.
pub(super) fn checked(counts: &Tensor, kernel: &str) -> Result<Tensor> {
    const OP: &str = "workgroups_from";
    counts.check_integer(OP)?;
    if !(1..=3).contains(&counts.len()) {
        return Err(Error::shape(OP, counts.shape(), "give one to three counts, for x, y and z"));
    }
    let device = counts.device();
    let given = counts.flatten()?.saturated_i64().pad(&[(0, 3 - counts.len())], 1)?.copy()?;
    let limits = device.info().limits.max_workgroups;
    let place = format!("{kernel}: {}", device.info());
    let is_valid = (given.greater_equal(0)
        & given.less_equal(Tensor::from_vec(limits.map(i64::from).into(), &[3], device)?))
    .all_all()?;
    let valid = limits.map(|limit| 0..=limit.into());
    is_valid.select(given.cast(DType::U32), 0).with_check(&given, &valid, move |counts| {
        Error::kernel(format!("{place} did not run the {counts:?} workgroups that a tensor asked for, since it takes 0 to {limits:?}; spread them over more dimensions, or loop in the kernel"))
    })
}
