//! One launch of a kernel: its bindings, its settings and its size.

use std::{marker::PhantomData, sync::Arc};

use bytemuck::Pod;
use naga::{AddressSpace, Span};

use super::{
    Kernel, VariableKind, binding,
    dispatch::{self, Bound, Size},
    fields::{self, Field, FieldValue},
    outputs::Outputs,
    uniform::{self, Number},
};
use crate::{
    DType, Device, Error, Result, Tensor,
    shader::{CheckOptions, Settings, Shader, Slot, SlotKind, ir},
};

/// A launch being described. [`workgroups`](Self::workgroups), [`elements`](Self::elements) or
/// [`grid`](Self::grid) checks it and queues it, on the device of its tensors.
///
/// Bindings go by the variables' names, whatever their groups and numbers. A kernel sees each
/// tensor's values in row-major order.
#[must_use = "nothing runs until `workgroups`, `elements` or `grid`"]
pub struct Launch<'a, Output = ()> {
    plain: Plain<'a>,
    fields: Vec<Field<'a>>,
    outputs: Vec<NewTensor<'a>>,
    output: PhantomData<fn() -> Output>,
}

/// A launch with a value for each of its bindings.
struct Plain<'a> {
    kernel: &'a Kernel,
    settings: Settings,
    bindings: Vec<Named<'a>>,
    device: Option<Device>,
}

struct NewTensor<'a> {
    name: &'a str,
    shape: Vec<usize>,
    dtype: DType,
}

struct Named<'a> {
    name: &'a str,
    value: Bound<'a>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        let settings = Settings { name: kernel.name.clone(), ..Settings::default() };
        let plain = Plain { kernel, settings, bindings: Vec::new(), device: None };
        Self { plain, fields: Vec::new(), outputs: Vec::new(), output: PhantomData }
    }
}

impl<'a, Output: Outputs> Launch<'a, Output> {
    /// Binds a `var<storage, read_write>` to a new tensor of zeros, which the launch returns. With several of
    /// these it returns a tuple, and with more than twelve a `Vec`.
    pub fn output(self, name: &'a str, shape: &[usize], dtype: DType) -> Launch<'a, Output::More> {
        self.with_outputs([NewTensor { name, shape: shape.into(), dtype }])
    }

    /// As [`output`](Self::output) for each of some names. The launch then returns all its outputs in a `Vec`.
    pub fn outputs(
        self,
        names: impl IntoIterator<Item = &'a str>,
        shape: &[usize],
        dtype: DType,
    ) -> Launch<'a, Vec<Tensor>> {
        self.with_outputs(names.into_iter().map(|name| NewTensor {
            name,
            shape: shape.into(),
            dtype,
        }))
    }

    fn with_outputs<More>(self, new: impl IntoIterator<Item = NewTensor<'a>>) -> Launch<'a, More> {
        let Self { plain, fields, mut outputs, .. } = self;
        outputs.extend(new);
        Launch { plain, fields, outputs, output: PhantomData }
    }

    /// Runs the kernel under the checker, on the CPU, wherever its tensors are. A data race, an index out of
    /// range or a loop that does not end is then an error, and the tensors stay as they were.
    ///
    /// ```
    /// use anygpu::{DType, Device, Kernel};
    ///
    /// let kernel = Kernel::new("
    ///     @group(0) @binding(0) var<storage, read_write> ids: array<u32>;
    ///     @compute @workgroup_size(64)
    ///     fn main(@builtin(global_invocation_id) id: vec3<u32>) { ids[id.x] = id.x; }
    /// ")?;
    /// let launch = kernel.launch().on(&Device::auto()).output("ids", &[10], DType::U32);
    /// let finding = launch.check().elements(10).unwrap_err().to_string();
    /// assert!(finding.contains("the index is 10, and the length is 10"));
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn check(self) -> Self {
        self.check_with(CheckOptions::default())
    }

    /// As [`check`](Self::check), with options.
    pub fn check_with(mut self, options: CheckOptions) -> Self {
        self.plain.settings.check = Some(options);
        self
    }

    /// Names the device, which a launch that is given no tensor needs.
    pub fn on(mut self, device: &Device) -> Self {
        self.plain.device = Some(device.clone());
        self
    }

    /// Sets a `var<uniform>`, or a part of one such as `params.lights[1].colour`, with no thought of its
    /// layout. Every part must be set, but for members whose names start with `_`.
    ///
    /// An integer must fit its type exactly. A float is rounded, and is an error for an integer's type.
    pub fn field(mut self, path: &'a str, value: impl FieldValue) -> Self {
        let mut numbers = Vec::new();
        value.add_to(&mut numbers);
        self.fields.push(Field { path, numbers });
        self
    }

    /// Binds a `var<storage, read>`.
    pub fn read(self, name: &'a str, tensor: &'a Tensor) -> Self {
        self.bind(name, Bound::Read(tensor))
    }

    /// Binds a `var<storage, read_write>`, which starts with the tensor's values.
    ///
    /// The kernel works in place if the tensor is all of its storage and no clone, view or pending
    /// expression holds that. Otherwise the tensor gets a copy first, and those others are unchanged.
    pub fn write(self, name: &'a str, tensor: &'a mut Tensor) -> Self {
        self.bind(name, Bound::Write(tensor))
    }

    /// Binds a `var<uniform>` to a value with the same layout, padding included.
    ///
    /// Numbers, and arrays of them, must be of the declared type, or be read as the same values. So
    /// write `&0.1f32` for an `f32`: a bare `0.1` is an f64.
    pub fn uniform<T: Pod>(self, name: &'a str, value: &'a T) -> Self {
        self.bind(name, Bound::Uniform(bytemuck::bytes_of(value).into(), Number::within::<T>()))
    }

    /// Binds a tensor in whichever way its variable is declared. A uniform takes its bytes.
    pub(crate) fn bind_as_declared(self, name: &'a str, tensor: &'a mut Tensor) -> Result<Self> {
        let kernel = self.plain.kernel;
        Ok(match kernel.variable(name).zip(kernel.declared(name)) {
            Some((VariableKind::Uniform, global)) => {
                binding::check_elements(&kernel.user().module, global.ty, tensor.dtype())
                    .map_err(|problem| self.plain.error(format!("`{name}` {problem}")))?;
                self.bind(name, Bound::Uniform(tensor.to_host()?.bytes().to_vec().into(), None))
            }
            Some((VariableKind::Write, _)) => self.write(name, tensor),
            _ => self.read(name, tensor),
        })
    }

    /// Sets an `override`, by its name or its `@id`. Each set of values is compiled once.
    pub fn set(mut self, name: &str, value: impl Into<f64>) -> Self {
        self.plain.settings.overrides.insert(name.into(), value.into().to_bits());
        self
    }

    /// Chooses the entry point, where there are several.
    pub fn entry(mut self, name: &str) -> Self {
        self.plain.settings.entry_point = Some(name.into());
        self
    }

    /// Queues this many workgroups. More than the device takes at once run as several launches.
    pub fn workgroups(self, workgroups: [u32; 3]) -> Result<Output> {
        self.run(Size::Given(workgroups))
    }

    /// Queues as many workgroups as a tensor of one to three integers says.
    ///
    /// Through wgpu nothing waits. CUDA and OpenCL have to read the counts. If they are past the device's
    /// limits nothing runs, and that is an error at the next sync, or read of what was to be written.
    pub fn workgroups_from(self, counts: &Tensor) -> Result<Output> {
        self.run(Size::From(counts))
    }

    /// Queues enough workgroups for `global_invocation_id.x` to cover `0..count`. That rounds up to whole
    /// workgroups, so the kernel has to skip the ids past the end.
    pub fn elements(self, count: usize) -> Result<Output> {
        self.grid([count, 1, 1])
    }

    /// Queues enough workgroups for `global_invocation_id` to cover these sizes.
    pub fn grid(mut self, sizes: [usize; 3]) -> Result<Output> {
        let shader = self.plain.shader()?;
        if sizes.iter().any(|&size| size > u32::MAX as usize) {
            return Err(self.plain.error(format!(
                "ids end at {}, so they cannot cover {sizes:?}; loop in the kernel",
                u32::MAX
            )));
        }
        self.workgroups(
            [0, 1, 2].map(|axis| (sizes[axis] as u32).div_ceil(shader.workgroup_size()[axis])),
        )
    }

    fn bind(mut self, name: &'a str, value: Bound<'a>) -> Self {
        self.plain.bindings.push(Named { name, value });
        self
    }

    fn run(self, size: Size<'_>) -> Result<Output> {
        let Self { mut plain, fields, outputs, .. } = self;
        let shader = plain.shader()?;
        plain.bind_fields(fields)?;
        if let Size::From(counts) = size {
            plain
                .device
                .get_or_insert_with(|| counts.device().clone())
                .check_same(counts.device(), "launch")?;
        }
        let device = plain.check_names()?;
        let mut made = outputs
            .iter()
            .map(|new| Tensor::zeros(&new.shape, new.dtype, &device))
            .collect::<Result<Vec<_>>>()?;
        let mut plain: Plain<'_> = plain;
        plain.bindings.extend(
            outputs
                .iter()
                .zip(&mut made)
                .map(|(new, tensor)| Named { name: new.name, value: Bound::Write(tensor) }),
        );
        if !outputs.is_empty() {
            plain.check_names()?;
        }
        plain.run(&shader, size, &device)?;
        Ok(Output::from_made(made))
    }
}

impl<'a> Plain<'a> {
    fn shader(&mut self) -> Result<Arc<Shader>> {
        if self.settings.check.is_none() {
            self.settings.check = CheckOptions::for_all()?;
        }
        self.kernel.shader(&self.settings)
    }

    fn bind_fields(&mut self, mut fields: Vec<Field<'a>>) -> Result<()> {
        let module = &self.kernel.user().module;
        while let Some(name) = fields.first().and_then(|field| field.steps().next()) {
            let own: Vec<_> =
                fields.extract_if(.., |field| field.steps().next() == Some(name)).collect();
            // What is no uniform is refused later, by its name or by its kind.
            let declared = self.kernel.declared(name).filter(|global| {
                global.space == AddressSpace::Uniform && ir::size_of(module, global.ty) <= 1 << 20
            });
            let bytes = declared
                .map(|global| fields::lay_out(module, name, &module.types[global.ty].inner, &own))
                .transpose();
            let value = Bound::Uniform(
                bytes.map_err(|problem| self.error(problem))?.unwrap_or_default().into(),
                None,
            );
            self.bindings.push(Named { name, value });
        }
        Ok(())
    }

    fn error(&self, message: String) -> Error {
        self.kernel.user().source.error_at(Span::UNDEFINED, message)
    }

    fn run(mut self, shader: &Arc<Shader>, size: Size<'_>, device: &Device) -> Result<()> {
        let workgroups = if let Size::Given(counts) = size { counts } else { [1; 3] };
        shader.check_limits(workgroups, device.info())?;
        let is_idle = workgroups.contains(&0);
        let bound = shader
            .slots
            .iter()
            .map(|slot| self.take_checked(shader, slot, device, is_idle))
            .collect::<Result<Vec<_>>>()?;
        if is_idle {
            return device.engine().health();
        }
        match shader.check() {
            Some(_) => dispatch::under_checker(shader, bound, size, device),
            None => dispatch::dispatch(shader, bound, size, device),
        }
    }

    /// Returns the device of the tensors.
    fn check_names(&self) -> Result<Device> {
        for (index, Named { name, value }) in self.bindings.iter().enumerate() {
            if self.kernel.declared(name).is_none() {
                return Err(self.kernel.user().unknown(
                    "binding",
                    name,
                    &self
                        .kernel
                        .bindings()
                        .filter_map(|global| global.name.as_deref())
                        .collect::<Vec<_>>(),
                ));
            }
            if self.bindings[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(self.error(format!("`{name}` is bound twice; bind it once")));
            }
            if value.tensor().is_some_and(Tensor::is_traced) {
                return Err(self.error(format!(
                    "`{name}` is traced by `value_and_grad`, and a kernel has no gradient; launch it \
                     within `custom_gradient`, or `detach` the tensor"
                )));
            }
        }
        let mut devices = self
            .bindings
            .iter()
            .filter_map(|named| named.value.tensor())
            .map(Tensor::device)
            .chain(&self.device);
        let first = devices.next().ok_or_else(|| {
            let names = self.kernel.bindings().filter_map(|global| global.name.as_deref());
            let way_out = match &Vec::from_iter(names)[..] {
                [] => "name one with `on`".into(),
                names => format!("bind {names:?}, or name one with `on`"),
            };
            self.error(format!("no tensor is bound, so there is no device to run on; {way_out}"))
        })?;
        devices.try_for_each(|device| first.check_same(device, "launch")).map(|()| first.clone())
    }

    fn take_checked(
        &mut self,
        shader: &Shader,
        slot: &Slot,
        device: &Device,
        is_idle: bool,
    ) -> Result<Bound<'a>> {
        let method = match slot.kind {
            SlotKind::Read => "read",
            SlotKind::Write | SlotKind::Signal => "write",
            SlotKind::InlineUniform | SlotKind::Uniform => "uniform",
        };
        let position = self.bindings.iter().position(|named| named.name == slot.name);
        let checked =
            match (position.map(|position| self.bindings.swap_remove(position).value), slot.kind) {
                (None, _) => Err(format!("is not bound; bind it with `{method}`")),
                (
                    Some(Bound::Uniform(bytes, number)),
                    SlotKind::InlineUniform | SlotKind::Uniform,
                ) => {
                    let module = &shader.module;
                    let limits = &device.info().limits;
                    let ty = &module.types[module.global_variables[slot.global].ty].inner;
                    let fits = u64::from(slot.min_bytes) <= limits.max_uniform_bytes;
                    let numbers = (number.filter(|_| fits))
                        .map(|number| uniform::check_numbers(module, ty, number, &bytes));
                    let verdicts =
                        [binding::check_uniform(slot, &bytes, limits)].into_iter().chain(numbers);
                    let problems: Vec<_> = verdicts.filter_map(Result::err).collect();
                    if problems.is_empty() {
                        Ok(Bound::Uniform(bytes, number))
                    } else {
                        Err(problems.join(". It "))
                    }
                }
                (Some(bound @ Bound::Read(_)), SlotKind::Read)
                | (Some(bound @ Bound::Write(_)), SlotKind::Write) => {
                    let tensor = bound.tensor().filter(|tensor| !(is_idle && tensor.is_empty()));
                    tensor
                        .map_or(Ok(()), |tensor| binding::check_tensor(shader, slot, tensor))
                        .map(|()| bound)
                }
                _ => Err(format!("is declared so that it must be bound with `{method}`")),
            };
        checked.map_err(|problem| {
            shader.source.error_at(
                shader.module.global_variables.get_span(slot.global),
                format!("`{}` {problem}", slot.name),
            )
        })
    }
}
