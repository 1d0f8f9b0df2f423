//! A user's WGSL: checked once, then specialised for an entry point and values of overrides.

use std::{path::Path, sync::Arc};

use naga::{
    Module, ShaderStage, Span, Statement,
    back::pipeline_constants::{PipelineConstantError, process_overrides},
    compact,
    valid::ModuleInfo,
};

use super::{
    CheckOptions, Needs, Origin, Shader, Source, aliases, constructs, edit, extensions, extent,
    pointers, scalar::Kind, types, uniformity, zero_vectors,
};
use crate::{Error, Result, platform::files};

/// Each is checked by itself.
const MAX_ENTRY_POINTS: usize = 256;

pub(crate) struct UserModule {
    pub source: Source,
    pub module: Module,
    info: ModuleInfo,
}

/// The choices that make one shader of a module.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    /// `None` will do if there is only one.
    pub entry_point: Option<String>,
    /// The bits of an f64 for each name or `@id`.
    pub overrides: std::collections::BTreeMap<String, u64>,
    pub check: Option<CheckOptions>,
    /// The user's own for the kernel.
    pub name: Option<Arc<str>>,
}

impl UserModule {
    pub fn parse(source: Source) -> Result<Self> {
        source.check_size()?;
        let source = zero_vectors::expand(extensions::spelled_for_naga(source))?;
        // As written if possible, so that positions in errors are the user's own.
        let (source, mut module) = match source.parse() {
            Ok(module) => (source, module),
            Err(error) => aliases::spelled_out(&source)
                .and_then(|plain| plain.parse().ok().map(|module| (plain, module)))
                .ok_or(error)?,
        };
        pointers::resolve(&mut module, &source)?;
        let user = Self::validated(source, module)?;
        if user.entry_points().is_empty() {
            return Err(user.error(
                "there is no entry point; mark a function with `@compute @workgroup_size(..)`",
            ));
        }
        if user.module.entry_points.len() > MAX_ENTRY_POINTS {
            return Err(user.error(format!(
                "there are {} entry points, and the limit is {MAX_ENTRY_POINTS}; split the source",
                user.module.entry_points.len()
            )));
        }
        for name in user.entry_points() {
            let mut module = user.module.clone();
            module.entry_points.retain(|entry| entry.name == name);
            compact::compact(&mut module, compact::KeepUnused::No);
            constructs::check(&module, &user.source)?;
            extent::check(&module, &user.source)?;
            uniformity::check(&module, &user.source)?;
        }
        Ok(user)
    }

    pub(super) fn validated(source: Source, module: Module) -> Result<Self> {
        Ok(Self { info: source.validate(&module)?, source, module })
    }

    fn entry_points(&self) -> Vec<&str> {
        self.module
            .entry_points
            .iter()
            .filter(|entry| entry.stage == ShaderStage::Compute)
            .map(|entry| &entry.name[..])
            .collect()
    }

    fn error(&self, message: impl std::fmt::Display) -> Error {
        self.source.error_at(Span::UNDEFINED, message)
    }

    /// The error for a name that is none of `known`.
    pub fn unknown(&self, what: &str, name: &str, known: &[&str]) -> Error {
        let distance =
            |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
        let nearest = known
            .iter()
            .min_by_key(|other| distance(other))
            .filter(|other| distance(other) <= other.len().div_ceil(3));
        let hint = nearest.map(|other| format!("did you mean `{other}`? ")).unwrap_or_default();
        self.error(format!("there is no {what} `{name}`; {hint}the kernel has {known:?}"))
    }

    pub fn specialize(&self, settings: &Settings) -> Result<Shader> {
        let name = match (settings.entry_point.as_deref(), &self.entry_points()[..]) {
            (None, &[only]) => only,
            (None, all) => {
                return Err(
                    self.error(format!("there are several entry points; choose one of {all:?}"))
                );
            }
            (Some(name), all) if all.contains(&name) => name,
            (Some(name), all) => return Err(self.unknown("entry point", name, all)),
        };
        let values = settings
            .overrides
            .iter()
            .map(|(name, &bits)| self.resolve_override(name, f64::from_bits(bits)))
            .collect::<Result<_>>()?;
        let (module, _) = process_overrides(
            &self.module,
            &self.info,
            Some((ShaderStage::Compute, name)),
            &values,
        )
        .map_err(|error| match error {
            PipelineConstantError::MissingValue(key) => {
                self.error(format!("override `{key}` has no default; give it a value"))
            }
            PipelineConstantError::ValidationError(error) => self.source.invalid(&error),
            error => self.error(format!("the overrides cannot be applied: {error}")),
        })?;
        let mut module = module.into_owned();
        types::resolve_lengths(&mut module);
        if settings.check.is_none() {
            remove_prints(&mut module);
        }
        let name = self.full_name(name, settings.name.as_deref());
        let shader =
            Shader::new(name, self.source.clone(), module, Origin::User(settings.clone()))?;
        Needs::of(&shader).check_values(&self.source)?;
        Ok(shader)
    }

    /// What profiles and logs call an entry point. Most are `main`, which would not tell them apart.
    fn full_name(&self, entry_point: &str, given: Option<&str>) -> String {
        let path = Path::new(self.source.last_label());
        match (given, path.extension().and(path.file_stem())) {
            (Some(name), _) if self.entry_points().len() == 1 => name.into(),
            (Some(name), _) => format!("{name}.{entry_point}"),
            _ if entry_point != "main" => entry_point.into(),
            (None, Some(file)) => format!("{}.main", file.display()),
            (None, None) => {
                format!(
                    "main-{:06x}",
                    files::cache::digest(&[self.source.text.as_bytes()]) & 0xff_ffff
                )
            }
        }
    }

    /// The key by which naga knows an override, and the value if its type holds it.
    fn resolve_override(&self, name: &str, value: f64) -> Result<(String, f64)> {
        let overrides = &self.module.overrides;
        let is_meant = |known: &naga::Override| {
            known.name.as_deref() == Some(name) || known.id.is_some_and(|id| name.parse() == Ok(id))
        };
        let Some(handle) = overrides.fetch_if(is_meant) else {
            return Err(self.unknown(
                "override",
                name,
                &overrides
                    .iter()
                    .filter_map(|(_, known)| known.name.as_deref())
                    .collect::<Vec<_>>(),
            ));
        };
        let kind =
            self.module.types[overrides[handle].ty].inner.scalar().map_or(Kind::F32, Kind::of);
        let fits = match kind {
            Kind::Bool => value == 0.0 || value == 1.0,
            Kind::I32 => f64::from(value as i32) == value,
            Kind::U32 => f64::from(value as u32) == value,
            _ => value.is_finite(),
        };
        if !fits {
            return Err(self.source.error_at(
                overrides.get_span(handle),
                format!("override `{name}` is {}, which cannot hold {value}", kind.name()),
            ));
        }
        Ok((overrides[handle].id.map_or(name.into(), |id| id.to_string()), value))
    }
}

/// Only the checker prints.
fn remove_prints(module: &mut Module) {
    for function in edit::functions(module) {
        edit::statements(&mut function.body, &mut |statement| match statement {
            Statement::DebugPrintf { .. } => Vec::new(),
            other => vec![other],
        });
    }
}
