//! Users' own WGSL kernels.

mod binding;
mod counts;
mod dispatch;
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

use naga::{AddressSpace, StorageAccess};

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
pub struct Kernel {
    parsed: Arc<Parsed>,
    name: Option<Arc<str>>,
}

/// How a [`Kernel`] declares a variable, and so which method of a [`Launch`] sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableKind {
    /// `var<storage, read>`, for [`Launch::read`].
    Read,
    /// `var<storage, read_write>`, for [`Launch::write`].
    Write,
    /// `var<uniform>`, for [`Launch::field`].
    Uniform,
    /// `override`, for [`Launch::set`].
    Override,
}

struct Parsed {
    user: UserModule,
    shaders: ShaderCache<Settings, Shader>,
}

impl Kernel {
    /// Parses WGSL, and refuses what no route could run rightly, with its position.
    pub fn new(source: &str) -> Result<Self> {
        Self::from_sources([("kernel", source)])
    }

    /// As [`new`](Self::new), from a file, whose name then appears in errors.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_files([path])
    }

    /// One kernel from several files, as [`from_sources`](Self::from_sources) makes it.
    pub fn from_files(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let read = |path: &Path| match read_text(path) {
            Ok(text) => Ok((path.display().to_string(), text)),
            Err(error) => Err(Error::file(path, error)),
        };
        let sources = paths.into_iter().map(|path| read(path.as_ref()));
        Self::from_sources(sources.collect::<Result<Vec<_>>>()?)
    }

    /// One kernel from several pieces of WGSL, each with the name that errors are to call it by. All of
    /// them see each other's declarations, and each may have directives of its own.
    ///
    /// ```
    /// use anygpu::Kernel;
    ///
    /// let library = "fn twice(x: f32) -> f32 {\n    return 2 * y;\n}";
    /// let main = "@compute @workgroup_size(1) fn main() { _ = twice(1); }";
    /// let error = Kernel::from_sources([("main.wgsl", main), ("library.wgsl", library)]).unwrap_err();
    /// assert!(error.to_string().contains("library.wgsl:2:16"));
    /// ```
    pub fn from_sources(
        sources: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        // Editors on Windows put a byte order mark first.
        let part =
            |label: &str, text: &str| Source::new(label, text.trim_start_matches('\u{feff}'));
        let parts: Vec<_> =
            sources.into_iter().map(|(label, text)| part(label.as_ref(), text.as_ref())).collect();
        if parts.is_empty() {
            return Err(Error::kernel("a kernel was given no source; give it at least one"));
        }
        let source = Source::joined(&parts);
        let user = source.with_stack(|| UserModule::parse(source.clone()))?;
        Ok(Self { parsed: Arc::new(Parsed { user, shaders: ShaderCache::default() }), name: None })
    }

    /// The same kernel, under the name that profiles and logs are to call it by. With several entry
    /// points, each is `NAME.ENTRY`.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Starts to describe one launch.
    pub fn launch(&self) -> Launch<'_> {
        Launch::new(self)
    }

    /// How the source declares a name, if it is one that a launch gives a value to.
    ///
    /// ```
    /// # use anygpu::*;
    /// let kernel = Kernel::new("override gain = 1.0; @compute @workgroup_size(1) fn main() {}")?;
    /// assert_eq!(kernel.variable("gain"), Some(VariableKind::Override));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn variable(&self, name: &str) -> Option<VariableKind> {
        let mut overrides = self.user().module.overrides.iter();
        if overrides.any(|(_, own)| own.name.as_deref() == Some(name)) {
            return Some(VariableKind::Override);
        }
        Some(match self.declared(name)?.space {
            AddressSpace::Uniform => VariableKind::Uniform,
            AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => {
                VariableKind::Write
            }
            _ => VariableKind::Read,
        })
    }

    fn user(&self) -> &UserModule {
        &self.parsed.user
    }

    fn bindings(&self) -> impl Iterator<Item = &naga::GlobalVariable> {
        let globals = self.user().module.global_variables.iter();
        globals.map(|(_, global)| global).filter(|global| global.binding.is_some())
    }

    fn declared(&self, name: &str) -> Option<&naga::GlobalVariable> {
        self.bindings().find(|global| global.name.as_deref() == Some(name))
    }

    pub(crate) fn shader(&self, settings: &Settings) -> Result<Arc<Shader>> {
        let Parsed { user, shaders } = &*self.parsed;
        shaders.get_or_compile(settings, || user.source.with_stack(|| user.specialize(settings)))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.user().source.label)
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
