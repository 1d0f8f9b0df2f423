//! Faults that no driver here can be made to show.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::mock::Mock;
use crate::{
    Api, DType, Device, DeviceInfo, Error, Kernel, Tensor,
    backend::{Argument, Workgroups},
    shader::{Shader, ir},
    storage::HostBuffer,
};

fn info(api: Api) -> DeviceInfo {
    DeviceInfo { api, ..Device::cpu().info().clone() }
}

#[test]
fn a_device_outlives_its_compilers_panic() {
    let mock = Mock { compiler: Arc::new(|_| panic!("a compiler's bug")), ..Mock::default() };
    let device = mock.device(info(Api::Cuda));
    let kernel = Kernel::new("@compute @workgroup_size(1) fn idle() {}").unwrap();
    let outcome = kernel.launch().on(&device).workgroups([1; 3]);
    assert!(
        matches!(outcome, Err(Error::Kernel { message }) if message.contains("crashed on `idle`"))
    );
    device.sync().unwrap();
}

/// No test runs on Direct3D, so the kernel that it would get runs on the CPU.
#[test]
fn assignments_rewritten_for_fxc_mean_the_same() {
    let kernel =
        Kernel::new(include_str!("../../../tests/kernels/computed_components.wgsl")).unwrap();
    let compiled = Arc::new(Mutex::new(None));
    let recorded = compiled.clone();
    let compiler = Arc::new(move |shader: &Shader| *recorded.lock() = Some(shader.clone()));
    let gpu = Mock { compiler, ..Mock::default() }.gpu(info(Api::Dx12));
    gpu.compile_user_kernel(&kernel.shader(&Default::default()).unwrap(), false).unwrap();
    let shader = Arc::new(compiled.lock().take().unwrap());

    let statements = ir::statements(&shader.entry_point().function.body);
    let switches = statements
        .iter()
        .filter(|nested| matches!(nested.statement, naga::Statement::Switch { .. }));
    // One for each of five assignments, and one within each of a matrix's three columns.
    assert_eq!(switches.count(), 8);
    let cpu = Device::cpu();
    let mut data = cpu.engine().upload(HostBuffer::from_vec(vec![5u32, 6, 7, 8])).unwrap();
    cpu.engine()
        .dispatch(&shader, &mut [Argument::Write(&mut data)], Workgroups::Given([1; 3]))
        .unwrap();
    assert_eq!(bytemuck::cast_slice::<u8, u32>(data.host_bytes()), [10_402, 8802, 6474, 4803]);
}

#[test]
fn bad_timestamps_are_reported_and_not_taken_as_zero() {
    let mock = Mock::default();
    let (clock, device) = (mock.times.clone(), mock.device(info(Api::Metal)));
    let run = |times: &[[u64; 2]]| {
        let millis = Duration::from_millis;
        *clock.lock() = times.iter().map(|&[start, end]| millis(start)..millis(end)).collect();
        let launch = |_| Tensor::ones(&[4], DType::F32, &device)?.eval().map(drop);
        device.profile(|| times.iter().try_for_each(launch)).unwrap().1
    };
    assert_eq!(run(&[[10, 12], [20, 23]]).kernels["elementwise"].untimed, 0);

    // Never written, half written, left over from the batch before, and right.
    let profile = run(&[[0, 0], [30, 0], [20, 23], [40, 47]]);
    let totals = profile.kernels["elementwise"];
    assert_eq!((totals.launches, totals.untimed, totals.time), (4, 3, Duration::from_millis(7)));
    assert_eq!(profile.launches.len(), 1);
    assert!(profile.to_string().contains("no time for 3"), "{profile}");

    // The clock wraps, which costs one batch.
    let untimed = [[[1, 2]], [[3, 4]]].map(|times| run(&times).kernels["elementwise"].untimed);
    assert_eq!(untimed, [1, 0]);
}
