//! Writes out every kernel in the form that each vendor's hardware gets, for `.ci/run compilers`.

mod targets;
mod work;

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use self::targets::Target;
use super::mock::Mock;
use crate::{
    Kernel,
    shader::{Settings, Shader, ir},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// These are added only for software drivers and OpenGL, which the tests run them on.
const NOT_FOR_HARDWARE: [&str; 3] = ["canary", "checked_doubles", "checked_integers"];

struct Entry {
    /// What it was compiled for, as in `softmax f16`.
    job: String,
    shader: Shader,
    /// The WGSL as its author wrote it.
    text: String,
}

#[test]
#[ignore = "it writes files into the folder that ANYGPU_CATALOG names"]
fn write_every_kernel() {
    let root =
        PathBuf::from(std::env::var_os("ANYGPU_CATALOG").expect("ANYGPU_CATALOG is not set"));
    let mut all = Vec::new();
    for target in targets::all() {
        let folder = root.join(target.name);
        fs::create_dir_all(&folder).unwrap();
        let entries = compile_for(&target);
        for (number, entry) in entries.iter().enumerate() {
            let stem = format!("{number:03} {} in {}", entry.shader.name, entry.job);
            (target.write)(entry, &folder.join(stem));
        }
        all.extend(entries);
    }
    let missing = missing_shaders(&all);
    assert!(missing.is_empty(), "no kernel has these; add work for them to work.rs: {missing:#?}");
}

fn compile_for(target: &Target) -> Vec<Entry> {
    let compiled = Arc::new(Mutex::new(Vec::new()));
    let recorded = compiled.clone();
    let compiler = Arc::new(move |shader: &Shader| recorded.lock().push(shader.clone()));
    let mock = Mock { compiler, ..target.mock.clone() };
    let mut entries = Vec::new();
    let mut collect = |job: &str, text: Option<&str>| {
        for shader in compiled.lock().drain(..) {
            let text = text.unwrap_or(&shader.source.text).into();
            entries.push(Entry { job: job.into(), shader, text });
        }
    };

    let device = mock.clone().device(target.info.clone());
    work::run_all(&device, &mut |job| collect(job, None));

    let gpu = mock.gpu(target.info.clone());
    let receipt = Path::new(ROOT).join("shaders/receipt.wgsl");
    for (number, path) in wgsl_files("tests/kernels").into_iter().chain([receipt]).enumerate() {
        let mut settings = Settings::default();
        settings
            .overrides
            .extend((stem(&path) == "nbody").then(|| ("dt".into(), 0.125f64.to_bits())));
        let shader = Kernel::from_file(&path).unwrap().shader(&settings).unwrap();
        let is_in_pieces = number % 4 == 3;
        match gpu.compile_user_kernel(&shader, is_in_pieces) {
            // OpenCL refuses a subgroup call that only some invocations reach.
            Err(error) if error.to_string().contains("move it out of that branch") => {}
            outcome => drop(outcome.unwrap()),
        }
        collect(stem(&path), Some(&fs::read_to_string(&path).unwrap()));
    }
    entries
}

fn wgsl_files(folder: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(Path::new(ROOT).join(folder)).unwrap() {
        match entry.unwrap().path() {
            path if path.is_dir() => files.extend(wgsl_files(path.to_str().unwrap())),
            path => files.push(path),
        }
    }
    files.sort();
    files
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

/// The files and functions of `shaders/` that no kernel has. So no family or primitive can be left out.
fn missing_shaders(entries: &[Entry]) -> Vec<String> {
    let mut missing = Vec::new();
    for path in wgsl_files("shaders") {
        let name = stem(&path);
        let text = fs::read_to_string(&path).unwrap();
        if NOT_FOR_HARDWARE.contains(&name) {
            continue;
        }
        let heading = text.lines().next().unwrap();
        let users = entries.iter().filter(|entry| entry.text.contains(heading));
        let functions = users.flat_map(|entry| ir::functions(&entry.shader.module));
        let used: HashSet<_> = functions.filter_map(|function| function.name.as_deref()).collect();
        // An empty function only gives a name to code that this kernel never calls.
        let lines = text.lines().filter(|line| !line.ends_with("{}"));
        let declared = lines.filter_map(|line| line.strip_prefix("fn ")?.split('(').next());
        let unused = declared.filter(|function| !used.contains(function));
        missing.extend(unused.map(|function| format!("{name}: {function}")));
    }
    missing
}
