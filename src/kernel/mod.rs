//! Users' own WGSL kernels.

mod binding;
mod counts;
pub(crate) mod fields;
mod launch;
mod outputs;
mod uniform;

use std::{
    fmt,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

pub use self::{fields::FieldValue, launch::Launch};
use crate::{
    Error, Result,
    platform::files::File,
    shader::{Settings, Shader, ShaderCache, Source, UserModule},
};

/// An ordinary WGSL compute shader, parsed and checked once, that runs on any device.
///
/// It is cheap to clone. Each device compiles it at its first launch there.
///
/// ```
/// use anygpu::{Device, Kernel, Tensor};
///
/// let scale = Kernel::new("
///     @group(0) @binding(0) var<storage, read_write> data: array<f32>;
///     @group(0) @binding(1) var<uniform> factor: f32;
///
///     @compute @workgroup_size(64)
///     fn main(@builtin(global_invocation_id) id: vec3<u32>) {
///         if id.x < arrayLength(&data) { data[id.x] *= factor; }
///     }
/// ")?;
/// let mut data = Tensor::from_vec(vec![1f32, 2., 3.], &[3], &Device::auto())?;
/// scale.launch().write("data", &mut data).uniform("factor", &2f32).elements(3)?;
/// assert_eq!(data.to_vec::<f32>()?, [2., 4., 6.]);
/// # Ok::<(), anygpu::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel(Arc<Parsed>);

struct Parsed {
    user: UserModule,
    shaders: ShaderCache<Settings, Shader>,
}

impl Kernel {
    /// Parses WGSL, and refuses what no route could run rightly, with its position.
    pub fn new(source: &str) -> Result<Self> {
        Self::labelled("kernel", source)
    }

    /// As [`new`](Self::new), from a file, whose name then appears in errors.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = read_text(path).map_err(|error| Error::file(path, error))?;
        Self::labelled(&path.display().to_string(), &text)
    }

    fn labelled(label: &str, text: &str) -> Result<Self> {
        // Editors on Windows put a byte order mark first.
        let source =
            Source { label: label.into(), text: text.trim_start_matches('\u{feff}').into() };
        let user = source.with_stack(|| UserModule::parse(source.clone()))?;
        Ok(Self(Arc::new(Parsed { user, shaders: ShaderCache::default() })))
    }

    /// Starts to describe one launch.
    pub fn launch(&self) -> Launch<'_> {
        Launch::new(self)
    }

    pub(crate) fn address_space(&self, name: &str) -> Option<naga::AddressSpace> {
        self.declared(name).map(|global| global.space)
    }

    fn bindings(&self) -> impl Iterator<Item = &naga::GlobalVariable> {
        self.0
            .user
            .module
            .global_variables
            .iter()
            .map(|(_, global)| global)
            .filter(|global| global.binding.is_some())
    }

    fn declared(&self, name: &str) -> Option<&naga::GlobalVariable> {
        self.bindings().find(|global| global.name.as_deref() == Some(name))
    }

    pub(crate) fn shader(&self, settings: &Settings) -> Result<Arc<Shader>> {
        let Parsed { user, shaders } = &*self.0;
        shaders.get_or_compile(settings, || user.source.with_stack(|| user.specialize(settings)))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.0.user.source.label)
    }
}

/// Reads UTF-8, or the UTF-16 that Windows PowerShell writes.
fn read_text(path: &Path) -> io::Result<String> {
    // Enough to pass the limit on a source's size, if the file does.
    const MOST: u64 = 4 << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST).read_to_end(&mut bytes)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => {
            Err(io::Error::new(io::ErrorKind::InvalidData, "it is not WGSL text; save it as UTF-8"))
        }
    }
}
