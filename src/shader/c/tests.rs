//! Snapshots of the output. `UPDATE_SNAPSHOTS=1 cargo test` rewrites them.

use std::path::Path;

use super::{Dialect, write};
use crate::shader::{Settings, Source, UserModule};

#[test]
fn output_matches_the_snapshots() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (name, dialect) in [
        ("saxpy", Dialect::Cuda),
        ("histogram", Dialect::Cuda),
        ("mandelbrot", Dialect::OpenCl),
        ("prefix_sum", Dialect::OpenCl),
    ] {
        let text =
            std::fs::read_to_string(root.join(format!("tests/kernels/{name}.wgsl"))).unwrap();
        let module = UserModule::parse(Source::new(name, &text)).unwrap();
        let output = write(&module.specialize(&Settings::default()).unwrap(), dialect);
        let path = root.join(format!("src/shader/c/snapshots/{name}.{}.txt", dialect.extension()));
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&path, &output).unwrap();
        }
        assert_eq!(output, std::fs::read_to_string(path).unwrap());
    }
}
