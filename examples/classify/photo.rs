//! Reads a PNG or a JPEG as a viewer would show it.

use std::{io::Cursor, path::Path};

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};

use crate::support::Outcome;

/// Upright, and on white where it is transparent.
pub fn read(path: &Path) -> Outcome<RgbImage> {
    let bytes = std::fs::read(path)?;
    let reader = ImageReader::new(Cursor::new(&bytes)).with_guessed_format()?;
    if reader.format() == Some(ImageFormat::Jpeg) && !has_end_marker(&bytes) {
        return Err("the JPEG is cut short; copy or download it again".into());
    }
    let mut decoder = reader.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    let image = image.into_rgba8();
    Ok(RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [colours @ .., alpha] = image[(x, y)].0.map(u32::from);
        Rgb(colours.map(|colour| ((colour * alpha + 255 * (255 - alpha) + 127) / 255) as u8))
    }))
}

/// The decoder fills in the rest of a JPEG that ends early, and says nothing.
fn has_end_marker(mut rest: &[u8]) -> bool {
    loop {
        let skipped = match *rest {
            [] => return false,
            [0xff, 0xd9, ..] => return true,
            // A segment with a length. It may hold a thumbnail, which has an end of its own.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                2 + usize::from(u16::from_be_bytes([high, low]))
            }
            _ => 1,
        };
        rest = rest.get(skipped..).unwrap_or_default();
    }
}
