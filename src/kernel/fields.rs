//! Lays out a uniform from fields that are set by name.

use half::f16;
use naga::{Module, TypeInner};

use crate::shader::{ir, scalar::Kind};

/// What [`Launch::field`](crate::Launch::field) takes: a number, or arrays or slices of numbers.
pub trait FieldValue: Numbers {}

/// Not exported, which seals [`FieldValue`].
pub trait Numbers {
    fn add_to(&self, numbers: &mut Vec<Number>);
}

/// A number on its way into a field.
#[derive(Clone, Copy)]
pub enum Number {
    /// It must stay exact.
    Whole(i128),
    /// It may be rounded.
    Float(f64),
}

impl<T: Numbers + ?Sized> FieldValue for T {}

macro_rules! numbers {
    ($($T:ty),+: |$x:ident| $number:expr) => {$(
        impl Numbers for $T {
            fn add_to(&self, numbers: &mut Vec<Number>) {
                let $x = *self;
                numbers.push($number);
            }
        }
    )+};
}

numbers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize: |x| Number::Whole(x as i128));
numbers!(f16, f32: |x| Number::Float(x.into()));
numbers!(f64: |x| Number::Float(x));
numbers!(Number: |x| x);

impl<T: Numbers> Numbers for [T] {
    fn add_to(&self, numbers: &mut Vec<Number>) {
        for part in self.iter() {
            part.add_to(numbers);
        }
    }
}

impl<T: Numbers, const N: usize> Numbers for [T; N] {
    fn add_to(&self, numbers: &mut Vec<Number>) {
        self[..].add_to(numbers);
    }
}

impl<T: Numbers + ?Sized> Numbers for &T {
    fn add_to(&self, numbers: &mut Vec<Number>) {
        T::add_to(self, numbers);
    }
}

pub(super) struct Field<'a> {
    /// From the variable's name on, as in `params.lights[1].colour`.
    pub path: &'a str,
    pub numbers: Vec<Number>,
}

impl<'a> Field<'a> {
    pub fn steps(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.path.split(['.', '[']).map(|step| step.trim_end_matches(']'))
    }
}

/// A part of a uniform.
struct Part {
    ty: TypeInner,
    offset: u32,
}

/// The parts directly within one, by their names or indices.
fn parts(module: &Module, Part { ty, offset }: &Part) -> Vec<(String, Part)> {
    match (ty, ir::sequence(module, ty)) {
        (TypeInner::Struct { members, .. }, _) => (members.iter())
            .map(|member| {
                (
                    member.name.clone().unwrap_or_default(),
                    Part {
                        ty: module.types[member.ty].inner.clone(),
                        offset: offset + member.offset,
                    },
                )
            })
            .collect(),
        (_, Some(ir::Sequence { element, len, stride })) => {
            let name = |index: u32| {
                if matches!(ty, TypeInner::Vector { .. }) {
                    "xyzw"[index as usize..][..1].into()
                } else {
                    index.to_string()
                }
            };
            (0..len.unwrap_or(0))
                .map(|index| {
                    (name(index), Part { ty: element.clone(), offset: offset + index * stride })
                })
                .collect()
        }
        _ => Vec::new(),
    }
}

/// The bytes of a variable of some type, of which these are all the fields.
pub(super) fn lay_out(
    module: &Module,
    name: &str,
    ty: &TypeInner,
    fields: &[Field<'_>],
) -> Result<Vec<u8>, String> {
    let whole = || Part { ty: ty.clone(), offset: 0 };
    let mut bytes = vec![None; ty.size(module.to_ctx()) as usize];
    for field @ Field { path, numbers } in fields {
        let part = field.steps().skip(1).try_fold(whole(), |part, step| {
            let mut all = parts(module, &part);
            let found =
                all.iter().position(|(name, _)| name == step).map(|index| all.swap_remove(index).1);
            found.ok_or_else(|| {
                format!(
                    "there is no `{step}` in `{path}`; there are {:?}",
                    Vec::from_iter(all.iter().map(|(name, _)| name).take(32))
                )
            })
        })?;
        let leaves = ir::leaves(module, &part.ty);
        if leaves.len() != numbers.len() {
            return Err(format!(
                "`{path}` holds {} numbers, but is given {}",
                leaves.len(),
                numbers.len()
            ));
        }
        for (ir::Leaf { kind, offset }, &number) in leaves.into_iter().zip(numbers) {
            let bits = encode(number, kind).ok_or_else(|| {
                let given = match number {
                    Number::Whole(value) => format!("the integer {value}"),
                    Number::Float(value) => format!("the float {value:?}"),
                };
                format!("`{path}` is {}, which cannot hold {given}; convert it first", kind.name())
            })?;
            let place = &mut bytes[(part.offset + offset) as usize..][..kind.bytes() as usize];
            for (byte, value) in place.iter_mut().zip(bits.to_le_bytes()) {
                *byte = Some(value);
            }
        }
    }
    match first_unset(module, name.into(), &whole(), &bytes) {
        Some(path) => Err(format!("`{path}` is not set; set it with `field`")),
        None => Ok(bytes.into_iter().map(Option::unwrap_or_default).collect()),
    }
}

/// A float is rounded, unless it would overflow. An integer must stay exact.
fn encode(number: Number, kind: Kind) -> Option<u64> {
    let round = |value: f64| match kind {
        Kind::F16 => (f16::from_f64(value).to_f64(), f16::from_f64(value).to_bits().into()),
        Kind::F32 => (f64::from(value as f32), (value as f32).to_bits().into()),
        _ => (value, value.to_bits()),
    };
    match (number, kind) {
        (Number::Float(value), _) => Some(round(value))
            .filter(|(rounded, _)| kind.is_float() && rounded.is_finite() == value.is_finite())
            .map(|(_, bits)| bits),
        (Number::Whole(value), Kind::F16 | Kind::F32 | Kind::F64) => Some(round(value as f64))
            .filter(|&(rounded, _)| rounded as i128 == value)
            .map(|(_, bits)| bits),
        (Number::Whole(value), Kind::I32) => i32::try_from(value).ok().map(|value| value as u64),
        (Number::Whole(value), Kind::I64) => i64::try_from(value).ok().map(|value| value as u64),
        (Number::Whole(value), Kind::U64) => value.try_into().ok(),
        (Number::Whole(value), _) => u32::try_from(value).ok().map(Into::into),
    }
}

/// Members whose names start with `_` are padding, and need no value.
fn first_unset(module: &Module, path: String, part: &Part, bytes: &[Option<u8>]) -> Option<String> {
    let is_set = |leaf: &ir::Leaf| bytes[(part.offset + leaf.offset) as usize].is_some();
    let leaves = ir::leaves(module, &part.ty);
    let is_struct = matches!(part.ty, TypeInner::Struct { .. });
    if !is_struct && !leaves.iter().any(is_set) {
        return Some(path);
    }
    let mut wanted = parts(module, part).into_iter().filter(|(name, _)| !name.starts_with('_'));
    wanted.find_map(|(name, part)| {
        let path = if name.starts_with(|c: char| c.is_ascii_digit()) {
            format!("{path}[{name}]")
        } else {
            format!("{path}.{name}")
        };
        first_unset(module, path, &part, bytes)
    })
}
