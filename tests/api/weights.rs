//! The CPU keeps packed copies of weights, which must never show in a result.

use anygpu::{Device, Result, Tensor, WindowOptions};

fn own_cpu() -> Result<Device> {
    Device::cpu().with_limits(Device::cpu().info().limits)
}

fn random(shape: &[usize], seed: u64, device: &Device) -> Result<Tensor> {
    Tensor::normal(shape, seed, device)?.eval()
}

#[test]
fn a_copy_gives_the_same_bits_and_goes_when_the_weight_is_written() -> Result<()> {
    let device = &own_cpu()?;
    let _rest_of_the_model = random(&[1 << 20], 0, device)?;
    let images = random(&[1, 48, 13, 13], 1, device)?;
    let rows = random(&[20, 600], 2, device)?;
    type Layer<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;
    let layers: [(&[usize], Layer<'_>); 4] = [
        (&[600, 150], &|w| rows.matmul(w)),
        (&[150, 600], &|w| rows.linear(w, None)),
        (&[80, 48, 3, 3], &|w| images.conv(w, &WindowOptions::default().padding(&[1]))),
        (&[150, 48, 4, 4], &|w| images.conv(w, &WindowOptions::default().stride(&[2]))),
    ];
    for (shape, layer) in layers {
        let mut weight = random(shape, 3, device)?;
        let first = layer(&weight)?.to_vec::<f32>()?;
        assert_eq!(device.stats().reserved_bytes, 0);
        for _ in 0..2 {
            assert!(layer(&weight)?.to_vec::<f32>()? == first, "{shape:?}");
        }
        assert!(device.stats().reserved_bytes >= 4 * weight.len() as u64);

        let doubled = (&weight * 2).eval()?;
        weight.assign(&vec![0; shape.len()], &doubled.slice(0, ..1)?)?;
        assert_eq!(device.stats().reserved_bytes, 0);
        assert!(layer(&weight)?.to_vec::<f32>()? == layer(&weight.copy()?)?.to_vec::<f32>()?);
        assert!(layer(&weight)?.to_vec::<f32>()? != first);
    }
    assert_eq!(device.stats().reserved_bytes, 0);
    Ok(())
}

#[test]
fn copies_take_at_most_half_as_much_as_the_tensors() -> Result<()> {
    let device = &own_cpu()?;
    let x = random(&[16, 256], 0, device)?;
    let weights =
        (0..8).map(|seed| random(&[256, 256], seed, device)).collect::<Result<Vec<_>>>()?;
    let run_twice = || {
        for weight in weights.iter().chain(&weights) {
            x.linear(weight, None)?.eval()?;
        }
        Result::<_>::Ok(device.stats().reserved_bytes >> 18)
    };
    assert_eq!(run_twice()?, 4);
    device.release_memory()?;
    assert_eq!(device.stats().reserved_bytes, 0);
    device.set_memory_limit(Some(1 << 30))?;
    assert_eq!(run_twice()?, 0);
    Ok(())
}

#[test]
fn a_product_and_a_convolution_keep_copies_of_their_own() -> Result<()> {
    let device = &own_cpu()?;
    let _rest_of_the_model = random(&[1 << 20], 0, device)?;
    let weight = random(&[200, 64], 1, device)?;
    let filter = weight.reshape(&[200, 64, 1])?.permute(&[2, 1, 0])?;
    let signal = random(&[1, 64, 230], 2, device)?;
    let convolve = |filter| signal.conv(filter, &WindowOptions::default())?.to_vec::<f32>();
    for _ in 0..2 {
        random(&[20, 64], 3, device)?.linear(&weight, None)?.eval()?;
    }
    let copy = filter.permute(&[2, 1, 0])?.copy()?.permute(&[2, 1, 0])?;
    assert!(convolve(&filter)? == convolve(&copy)?);
    Ok(())
}
