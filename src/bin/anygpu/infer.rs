//! `anygpu infer`

use std::path::PathBuf;

use crate::{
    Adapter,
    assignment::{Assignment, assignment},
};

#[derive(clap::Args)]
pub struct Options {
    /// An ONNX file. With nothing to bind or save, it is only described
    model: PathBuf,
    /// Gives an input the array in a file
    #[arg(long, value_name = "NAME=IN.npy", num_args = 1.., value_parser = assignment::<PathBuf>)]
    bind: Vec<Assignment<PathBuf>>,
    /// Saves an output. If none is saved, all are printed
    #[arg(long, value_name = "NAME=OUT.npy", num_args = 1.., value_parser = assignment::<PathBuf>)]
    save: Vec<Assignment<PathBuf>>,
    #[command(flatten)]
    adapter: Adapter,
}

#[cfg(not(feature = "onnx"))]
pub fn run(_: &Options) -> crate::Outcome {
    Err("this build cannot read ONNX files; build or install it with `--features onnx`".into())
}

#[cfg(feature = "onnx")]
pub use self::with_onnx::run;

#[cfg(feature = "onnx")]
mod with_onnx {
    use anygpu::{
        Error, Result, internals,
        onnx::{Model, Summary},
    };

    use super::Options;
    use crate::{Outcome, output};

    /// Names come from the file, and must not steer a terminal.
    fn print(line: impl ToString) -> Outcome {
        output::print(line.to_string().replace(char::is_control, "\u{fffd}"))
    }

    fn describe(summary: Summary) -> Outcome {
        print(format_args!("opset {}", summary.opset))?;
        for (title, ports) in [("inputs:", &summary.inputs), ("outputs:", &summary.outputs)] {
            print(title)?;
            ports.iter().try_for_each(|port| print(format_args!("  {port}")))?;
        }
        if !summary.unsupported.is_empty() {
            return Err(Error::unsupported(summary.unsupported).into());
        }
        print(
            "anygpu implements all that it needs. Run it with `--bind NAME=IN.npy --save NAME=OUT.npy`.",
        )
    }

    pub fn run(options: &Options) -> Outcome {
        let summary = Summary::load(&options.model)?;
        if options.bind.is_empty() && options.save.is_empty() {
            return describe(summary);
        }
        let names: Vec<_> = summary.outputs.iter().map(|port| &*port.name).collect();
        if let Some(saved) = options.save.iter().find(|saved| !names.contains(&&*saved.name)) {
            return Err(format!(
                "the model has no output `{}`; it gives {}",
                saved.name,
                names.join(", ")
            )
            .into());
        }

        let device = options.adapter.open()?;
        let model = Model::load(&options.model, &device)?;
        let inputs = options
            .bind
            .iter()
            .map(|bound| Ok((&bound.name, internals::load_unchanged(&bound.value, &device)?)));
        let outputs = model.run(inputs.collect::<Result<Vec<_>>>()?)?;
        device.sync()?;
        if options.save.is_empty() {
            for name in names {
                print(format_args!("{name}:"))?;
                output::print(&outputs[name])?;
            }
        }
        options
            .save
            .iter()
            .try_for_each(|saved| output::save(&outputs[&saved.name], &saved.name, &saved.value))
    }
}
