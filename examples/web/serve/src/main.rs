//! Builds the page into `target/site`, and serves that to this machine.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use clap::Parser;
use tiny_http::{Header, Response, Server};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(Parser)]
struct Options {
    /// The port on 127.0.0.1
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Only build it. Any server of static files can serve the folder
    #[arg(long)]
    no_serve: bool,
    /// Only write the JavaScript for this module into the folder, as `wasm-bindgen` would
    #[arg(long, value_name = "FILE.wasm")]
    bind: Option<PathBuf>,
    /// The folder to build into [default: target/site]
    #[arg(long)]
    out: Option<PathBuf>,
}

fn main() -> Outcome {
    let options = Options::parse();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).parent().ok_or("the example has moved")?;
    let target =
        env::var_os("CARGO_TARGET_DIR").map_or(example.join("../../target"), PathBuf::from);
    let site = options.out.unwrap_or(target.join("site"));
    if let Some(module) = options.bind {
        return bind(&module, &site, true);
    }

    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--profile", "web", "--target", TARGET, "--manifest-path"])
        .arg(example.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(&target)
        .status()?;
    if !status.success() {
        return Err(format!("the build failed; it needs `rustup target add {TARGET}`").into());
    }
    copy_folder(&example.join("site"), &site)?;
    bind(&target.join(TARGET).join("web/anygpu_web.wasm"), &site, false)?;
    let site = site.canonicalize()?;
    println!("the page is in {}", site.display());
    if options.no_serve { Ok(()) } else { serve(&site, options.port) }
}

fn bind(module: &Path, folder: &Path, keeps_names: bool) -> Outcome {
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(module).out_name("module").omit_default_module_path(false).typescript(true);
    Ok(bindgen.remove_name_section(!keeps_names).web(true)?.generate(folder)?)
}

fn copy_folder(from: &Path, to: &Path) -> Outcome {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

fn serve(site: &Path, port: u16) -> Outcome {
    let server = Server::http(("127.0.0.1", port))
        .map_err(|error| format!("port {port}: {error}; choose another with --port"))?;
    println!("open http://{}/", server.server_addr());
    for request in server.incoming_requests() {
        let name = match request.url().split('?').next().unwrap_or_default().trim_start_matches('/')
        {
            "" => "index.html",
            name => name,
        };
        let path = site.join(name).canonicalize().ok().filter(|path| path.starts_with(site));
        let response = match path.and_then(|path| fs::read(path).ok()) {
            Some(bytes) => Response::from_data(bytes).with_header(content_type(name)),
            None => Response::from_data("there is no such file").with_status_code(404),
        };
        // The browser may have left.
        let _ = request.respond(response);
    }
    Ok(())
}

fn content_type(name: &str) -> Header {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("wasm") => "application/wasm",
        _ => "text/plain; charset=utf-8",
    };
    Header::from_bytes("Content-Type", kind).expect("it is ASCII")
}
