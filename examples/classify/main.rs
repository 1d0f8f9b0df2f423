//! Says what a picture shows, with a ResNet.
//!
//!     cargo run --example classify --features classify -- photo.jpg

#[path = "../support/hub.rs"]
mod hub;
mod photo;
mod resnet;
#[path = "../support/mod.rs"]
mod support;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anygpu::{DType, Device, Tensor};
use clap::Parser;
use image::imageops;
use serde_json::{Value, json};
use support::{Outcome, read_json};

/// timm's models do not carry ImageNet's class names, and this one's settings do.
const WITH_CLASS_NAMES: &str = "microsoft/resnet-50";
/// A picture is resized before it is cropped, so a thinner one would take much memory.
const MAX_ASPECT: u32 = 100;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    /// A name on Hugging Face, or a folder
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: PathBuf,
    /// Print one object, with all the "logits"
    #[arg(long)]
    json: bool,
    /// A PNG or JPEG, or a .npy of [3, height, width] that is resized and normalised already
    image: PathBuf,
}

#[derive(serde::Deserialize)]
struct Config {
    architecture: String,
    num_classes: usize,
    pretrained_cfg: Preparation,
    label_names: Option<Vec<String>>,
}

#[derive(serde::Deserialize)]
struct Preparation {
    input_size: [u16; 3],
    interpolation: String,
    crop_pct: f64,
    mean: [f32; 3],
    std: [f32; 3],
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.adapter.run(|device| {
        eprintln!("device: {device}");
        let files = hub::Model::find(&options.model)?;
        let config: Config = read_json(&files.file("config.json")?)?;
        let input = match options.image.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("npy") => prepared(&options.image),
            _ => prepare(&options.image, &config.pretrained_cfg),
        };
        let input =
            input.map_err(|error| format!("{}: {error}", options.image.display()))?.to(device)?;
        let logits = resnet::ResNet::load(
            &config.architecture,
            config.num_classes,
            &files.weights()?,
            device,
        )?
        .forward(&input)?
        .flatten()?;

        let names = match config.label_names {
            None if logits.len() == 1000 && !options.model.is_dir() => class_names(),
            own => own.unwrap_or_default(),
        };
        let (probabilities, classes) = logits.softmax(0)?.top_k(logits.len().min(5), 0)?;
        let mut likeliest = Vec::new();
        for (probability, class) in
            probabilities.to_vec::<f32>()?.into_iter().zip(classes.to_vec::<i64>()?)
        {
            let name = names.get(class as usize);
            likeliest.push(json!({"class": class, "name": name, "probability": probability}));
            if !options.json {
                println!(
                    "{:5.1}%  {class:3}  {}",
                    100.0 * probability,
                    name.map_or("", String::as_str)
                );
            }
        }
        if options.json {
            println!("{}", json!({"likeliest": likeliest, "logits": logits.to_vec::<f32>()?}));
        }
        Ok(())
    })
}

fn class_names() -> Vec<String> {
    let fetch =
        || read_json::<Value>(&hub::Model::find(WITH_CLASS_NAMES.as_ref())?.file("config.json")?);
    let settings = fetch()
        .inspect_err(|error| eprintln!("warning: the classes have no names: {error}"))
        .unwrap_or_default();
    (0..)
        .map_while(|class| Some(settings["id2label"][class.to_string()].as_str()?.into()))
        .collect()
}

fn prepared(path: &Path) -> Outcome<Tensor> {
    let array = Tensor::load_npy(path, &Device::cpu())?;
    match *array.shape() {
        [3, height, width] | [1, 3, height, width] if array.dtype().is_float() => Ok(array.cast(DType::F32).reshape(&[1, 3, height, width])?),
        _ => Err(format!("it holds {} of shape {:?}; give normalised floats of [3, height, width], or a PNG or JPEG", array.dtype(), array.shape()).into()),
    }
}

/// As timm does: resizes the shorter side, crops the centre, and normalises.
fn prepare(path: &Path, preparation: &Preparation) -> Outcome<Tensor> {
    let image = photo::read(path)?;
    let side = u32::from(preparation.input_size[1]);
    let shorter = image.width().min(image.height());
    if image.width().max(image.height()) / shorter.max(1) > MAX_ASPECT {
        return Err(format!(
            "it is {} by {}; crop it to at most {MAX_ASPECT} to 1",
            image.width(),
            image.height()
        )
        .into());
    }
    let filter = match &preparation.interpolation[..] {
        "bicubic" => imageops::CatmullRom,
        "bilinear" => imageops::Triangle,
        other => {
            return Err(format!(
                "the model's `interpolation` is {other}, which is not implemented"
            )
            .into());
        }
    };
    let resized = (f64::from(side) / preparation.crop_pct.clamp(0.1, 1.0)).floor();
    let [width, height] = [image.width(), image.height()]
        .map(|size| (resized * f64::from(size) / f64::from(shorter)) as u32);
    let [left, top] =
        [width, height].map(|size| (f64::from(size - side) / 2.0).round_ties_even() as u32);
    let pixels =
        imageops::crop_imm(&imageops::resize(&image, width, height, filter), left, top, side, side)
            .to_image();

    let cpu = &Device::cpu();
    let pixels = Tensor::from_vec(pixels.into_raw(), &[1, side as usize, side as usize, 3], cpu)?
        .cast(DType::F32)
        / 255;
    let [mean, deviation] = [preparation.mean, preparation.std]
        .map(|values| Tensor::from_vec(values.into(), &[3], cpu));
    Ok(((pixels - mean?) / deviation?).permute(&[0, 3, 1, 2])?)
}
