//! Faults that no driver here can be made to show.

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use super::mock::Mock;
use crate::{Api, DType, Device, DeviceInfo, Error, Kernel, Tensor, shader::builtin::F16Mode};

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

#[test]
fn bad_timestamps_are_reported_and_not_taken_as_zero() {
    let mock = Mock::default();
    let clock = mock.times.clone();
    let device = mock.device(info(Api::Metal));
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

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

#[test]
fn a_future_is_woken_once_when_its_values_arrive() {
    let mock = Mock::default();
    let busy = mock.busy.clone();
    let x = Tensor::from_vec(vec![0u32; 3], &[3], &mock.device(info(Api::Cuda))).unwrap();
    let (sender, wakes) = mpsc::channel();
    let waker = Waker::from(Arc::new(Signal(sender)));
    let mut context = Context::from_waker(&waker);

    let running = busy.lock();
    let mut reading = pin!(x.to_vec_async::<u32>().unwrap());
    for _ in 0..3 {
        assert!(reading.as_mut().poll(&mut context).is_pending());
    }
    assert!(wakes.recv_timeout(Duration::from_millis(20)).is_err(), "woken too soon");
    drop(running);
    wakes.recv().unwrap();
    assert!(matches!(reading.poll(&mut context), Poll::Ready(Ok(values)) if values == [0; 3]));
    assert!(wakes.try_recv().is_err());
}

#[test]
fn nothing_waits_for_a_driver_that_forbids_it() {
    let mut mock = Mock::default();
    mock.capabilities.can_wait = false;
    mock.capabilities.bounds_its_queue = false;
    let gpu = super::Gpu { f16_mode: Default::default(), ..mock.clone().gpu(info(Api::Vulkan)) };
    assert!(gpu.f16_mode().unwrap() == F16Mode::Integer);

    let device = mock.device(info(Api::Vulkan));
    let mut x = Tensor::from_vec(vec![0f32; 64], &[8, 8], &device).unwrap();
    for _ in 0..9000 {
        x = x.matmul(&x).unwrap();
    }
    device.release_memory().unwrap();
    assert!(matches!(device.start_profile(), Err(crate::Error::WouldBlock { .. })));
    assert_eq!(x.to_vec_async::<f32>().unwrap().try_take().unwrap(), Some(vec![0.0; 64]));
    assert_eq!(device.stats().waits, 0);
}
