//! Pictures as tensors, in which 0 is black and 1 is white.

use std::{
    fs::File,
    io::{BufReader, BufWriter},
    path::Path,
};

use anygpu::{DType, Device, Tensor};

use crate::support::Outcome;

/// A PNG of any kind as `[height, width, channels]`: red, green, blue, and opacity if it has that.
#[allow(dead_code, reason = "not every example reads one")]
pub fn load(path: &Path, device: &Device) -> Outcome<Tensor> {
    let decode = || -> Outcome<Tensor> {
        let mut decoder = png::Decoder::new(BufReader::new(File::open(path)?));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info()?;
        let mut bytes = vec![0; reader.output_buffer_size().ok_or("it is too large")?];
        let frame = reader.next_frame(&mut bytes)?;
        bytes.truncate(frame.buffer_size());
        let samples = frame.color_type.samples();
        let image = Tensor::from_vec(
            bytes,
            &[frame.height as usize, frame.width as usize, samples],
            device,
        )?;
        let grey = Tensor::from_vec(vec![0, 0, 0, 1], &[4], device)?;
        Ok(if samples < 3 { image.take(&grey.slice(0, ..samples + 2)?, 2)? } else { image })
    };
    let image =
        decode().map_err(|error| format!("{} cannot be read as a PNG: {error}", path.display()))?;
    Ok(image.cast(DType::F32) / 255.0)
}

/// Writes a PNG, which is grey if the tensor is a matrix.
pub fn save(image: &Tensor, path: &Path) -> Outcome {
    let pixels = (image * 255.0).round().cast(DType::U8).to_vec::<u8>()?;
    let file = File::create(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut encoder =
        png::Encoder::new(BufWriter::new(file), image.shape()[1] as u32, image.shape()[0] as u32);
    encoder.set_color(match image.shape().get(2) {
        None => png::ColorType::Grayscale,
        Some(3) => png::ColorType::Rgb,
        Some(_) => png::ColorType::Rgba,
    });
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    println!("saved {}", path.display());
    Ok(())
}
