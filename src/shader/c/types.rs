//! C types that lie in memory as WGSL's do, and their values.
//!
//! A `vec3` is a struct of three, since OpenCL's own has the size of four. Arrays and matrices are
//! wrapped in structs, so that they are values. All padding is spelled out.

use naga::{Module, StructMember, TypeInner};

use super::{
    Dialect, Unit,
    names::{Names, list},
};
use crate::shader::{
    ir::{self, Constant, Sequence},
    scalar::{Kind, Shape},
};

pub(super) const LANES: [&str; 4] = ["x", "y", "z", "w"];

pub(super) fn member_names(members: &[StructMember]) -> Vec<String> {
    let mut names = Names::default();
    members.iter().map(|member| names.fresh(&member.name)).collect()
}

fn size(module: &Module, ty: &TypeInner) -> u32 {
    ty.size(module.to_ctx())
}

/// Whether some bytes of a type belong to none of its scalars.
pub(super) fn has_padding(module: &Module, ty: &TypeInner) -> bool {
    ir::leaves(module, ty).iter().map(|leaf| leaf.kind.bytes()).sum::<u32>() != size(module, ty)
}

impl Unit<'_> {
    /// Whether this is one of OpenCL's own vectors, which its compilers for CPUs keep as SIMD.
    fn is_native(&self, ty: &TypeInner) -> bool {
        self.dialect == Dialect::OpenCl
            && Shape::of(ty).is_some_and(|shape| {
                shape.columns == 1 && [2, 4].contains(&shape.rows) && shape.kind.bytes() >= 4
            })
    }

    /// Whether C's `+ - * /` on this type are WGSL's.
    pub(super) fn has_native_arithmetic(&self, ty: &TypeInner) -> bool {
        self.is_native(ty) && Shape::of(ty).is_some_and(|shape| shape.kind.is_float())
    }

    pub(super) fn scalar_name(&mut self, kind: Kind) -> String {
        match kind {
            Kind::F16 => self.declare(kind.name(), |_, _| "typedef unsigned short f16;".into()),
            Kind::F64 => self.declare(kind.name(), |_, _| "typedef double f64;".into()),
            _ => kind.name(),
        }
    }

    pub(super) fn type_name(&mut self, ty: &TypeInner) -> String {
        let module = self.module;
        match *ty {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => {
                self.scalar_name(Kind::of(scalar))
            }
            TypeInner::Pointer { base, .. } => {
                format!("{}*", self.type_name(&module.types[base].inner))
            }
            TypeInner::CooperativeMatrix { role, .. } => self.matrix_type(role),
            TypeInner::Vector { size, scalar } => {
                let (kind, lanes) = (Kind::of(scalar), size as usize);
                let element = self.scalar_name(kind);
                self.declare(format!("vec{lanes}_{element}"), |unit, name| match kind {
                    _ if unit.is_native(ty) => {
                        format!("typedef {}{lanes} {name};", opencl_name(kind))
                    }
                    // The alignment is what lets a compiler load a whole vector at once.
                    _ if lanes != 3 => format!(
                        "typedef struct __attribute__((aligned({}))) {{ {element} {}; }} {name};",
                        (lanes as u32 * kind.bytes()).min(16),
                        LANES[..lanes].join(", ")
                    ),
                    _ => format!("typedef struct {{ {element} x, y, z; }} {name};"),
                })
            }
            TypeInner::Struct { ref members, span } => self
                .declare(self.structs[ty].clone(), |unit, name| {
                    unit.define_struct(name, members, span)
                }),
            _ => {
                let sequence = ir::sequence(module, ty).expect("other types were refused");
                let element = self.element_type(&sequence);
                let len = sequence.len.unwrap_or(1);
                self.declare(format!("{element}_x{len}").replace("__", "_s_"), |_, name| {
                    format!("typedef struct {{ {element} at[{len}]; }} {name};")
                })
            }
        }
    }

    fn is_padded(&self, sequence: &Sequence) -> bool {
        sequence.stride > size(self.module, &sequence.element)
    }

    /// The type of an element together with its padding.
    pub(super) fn element_type(&mut self, sequence: &Sequence) -> String {
        let element = self.type_name(&sequence.element);
        if !self.is_padded(sequence) {
            return element;
        }
        let padding = sequence.stride - size(self.module, &sequence.element);
        self.declare(format!("padded_{element}"), |_, name| {
            format!("typedef struct {{ {element} value; char padding[{padding}]; }} {name};")
        })
    }

    /// What follows a matrix or an array to give one of its elements.
    pub(super) fn subscript(&self, sequence: &Sequence, index: &str) -> String {
        format!(
            "{}[{index}]{}",
            if sequence.len.is_some() { ".at" } else { "" },
            if self.is_padded(sequence) { ".value" } else { "" }
        )
    }

    /// The bytes after each member, up to the next one or the struct's end.
    fn gaps(&self, members: &[StructMember], span: u32) -> Vec<u32> {
        let ends = members.iter().skip(1).map(|member| member.offset).chain([span]);
        members
            .iter()
            .zip(ends)
            .map(|(member, end)| {
                end.saturating_sub(member.offset + ir::size_of(self.module, member.ty))
            })
            .collect()
    }

    fn define_struct(&mut self, name: &str, members: &[StructMember], span: u32) -> String {
        let mut fields = String::new();
        for (index, ((member, name), gap)) in
            members.iter().zip(member_names(members)).zip(self.gaps(members, span)).enumerate()
        {
            let ty = &self.module.types[member.ty].inner;
            fields += &match ir::sequence(self.module, ty) {
                Some(array) if array.len.is_none() => {
                    format!("    {} {name}[1];\n", self.element_type(&array))
                }
                _ if gap > 0 => {
                    format!("    {} {name};\n    char padding{index}[{gap}];\n", self.type_name(ty))
                }
                _ => format!("    {} {name};\n", self.type_name(ty)),
            };
        }
        format!("typedef struct {{\n{fields}}} {name};")
    }

    pub(super) fn zero(&mut self, ty: &TypeInner) -> String {
        match *ty {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => {
                self.literal(Constant { kind: Kind::of(scalar), bits: 0 })
            }
            _ if self.is_native(ty) => format!("(({})(0))", self.type_name(ty)),
            _ => self.typed(ty, "{}"),
        }
    }

    fn typed(&mut self, ty: &TypeInner, initializer: &str) -> String {
        let name = self.type_name(ty);
        self.dialect.pick(format!("{name}{initializer}"), format!("(({name}){initializer})"))
    }

    /// The initializer of a composite, from its lanes, columns, elements or members.
    fn initializer(&mut self, ty: &TypeInner, parts: &[String]) -> String {
        match (ty, ir::sequence(self.module, ty)) {
            _ if self.is_native(ty) => format!("(({})({}))", self.type_name(ty), list(parts)),
            (TypeInner::Struct { members, span }, _) => {
                let padded = parts.iter().zip(self.gaps(members, *span)).flat_map(|(part, gap)| {
                    [part.clone()].into_iter().chain((gap > 0).then(|| "{0}".into()))
                });
                format!("{{{}}}", list(&padded.collect::<Vec<_>>()))
            }
            (TypeInner::Vector { .. }, _) | (_, None) => format!("{{{}}}", list(parts)),
            (_, Some(sequence)) if self.is_padded(&sequence) => format!(
                "{{{{{}}}}}",
                list(&parts.iter().map(|part| format!("{{{part}}}")).collect::<Vec<_>>())
            ),
            _ => format!("{{{{{}}}}}", list(parts)),
        }
    }

    pub(super) fn compose(&mut self, ty: &TypeInner, parts: &[String]) -> String {
        let initializer = self.initializer(ty, parts);
        if self.is_native(ty) { initializer } else { self.typed(ty, &initializer) }
    }

    /// The initializer of any type, from its scalars in order.
    pub(super) fn initializer_of_scalars(
        &mut self,
        ty: &TypeInner,
        scalars: &mut dyn Iterator<Item = String>,
    ) -> String {
        let module = self.module;
        let parts: Vec<_> = match (ty, ir::sequence(module, ty)) {
            (TypeInner::Struct { members, .. }, _) => members
                .iter()
                .map(|member| self.initializer_of_scalars(&module.types[member.ty].inner, scalars))
                .collect(),
            (_, Some(sequence)) => (0..sequence.len.unwrap_or(0))
                .map(|_| self.initializer_of_scalars(&sequence.element, scalars))
                .collect(),
            _ => return scalars.next().unwrap_or_default(),
        };
        self.initializer(ty, &parts)
    }

    pub(super) fn compose_scalars(&mut self, ty: &TypeInner, scalars: Vec<String>) -> String {
        let initializer = self.initializer_of_scalars(ty, &mut scalars.into_iter());
        if self.is_native(ty) || matches!(ty, TypeInner::Scalar(_)) {
            initializer
        } else {
            self.typed(ty, &initializer)
        }
    }

    pub(super) fn literal(&mut self, Constant { kind, bits }: Constant) -> String {
        let single = f32::from_bits(bits as u32);
        let double = f64::from_bits(bits);
        let text = match kind {
            Kind::Bool => (bits != 0).to_string(),
            Kind::U32 => format!("{bits}u"),
            // C has no negative literals, and the lowest number's magnitude is out of range.
            Kind::I32 if bits as i32 == i32::MIN => "-2147483647 - 1".into(),
            Kind::I32 => (bits as i32).to_string(),
            Kind::F32 if single.is_finite() => format!("{single:?}f"),
            Kind::F64 if double.is_finite() => format!("{double:?}"),
            Kind::F32 | Kind::F64 => format!("{}({bits:#x}u)", self.dialect.bitcast(kind)),
            Kind::F16 | Kind::I64 | Kind::U64 => {
                format!("(({}){bits:#x}u)", self.scalar_name(kind))
            }
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }
}

fn opencl_name(kind: Kind) -> &'static str {
    match kind {
        Kind::I32 => "int",
        Kind::U32 => "uint",
        Kind::I64 => "long",
        Kind::U64 => "ulong",
        Kind::F64 => "double",
        _ => "float",
    }
}
