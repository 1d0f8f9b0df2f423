//! The parameters of the kernels in `shaders/linalg/`.

use super::{Prelude, numbers, template};
use crate::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LinalgKernel {
    pub algorithm: Algorithm,
    /// Of the inputs.
    pub number: DType,
    pub workgroup: u32,
    /// The elements of workgroup memory that hold matrices. Without any, the matrix is a panel in a buffer.
    pub tile: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Algorithm {
    Triangular,
    Lu,
    Solve,
    Cholesky,
    Qr,
    Eigh { has_vectors: bool },
    Svd { has_vectors: bool },
    Eig,
}

impl Algorithm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Triangular => "solve_triangular",
            Self::Lu => "lu",
            Self::Solve => "solve",
            Self::Cholesky => "cholesky",
            Self::Qr => "qr",
            Self::Eigh { .. } => "eigh",
            Self::Svd { .. } => "svd",
            Self::Eig => "eig",
        }
    }

    /// The type that it computes in, for inputs of some type.
    pub fn scalar(self, number: DType) -> DType {
        number.complex().filter(|_| self == Self::Eig).unwrap_or(number)
    }
}

impl LinalgKernel {
    /// Returns the templates.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        prelude.constant("WORKGROUP", self.workgroup);
        prelude.constant("TILE", self.tile);
        prelude.flag("IS_PANEL", self.tile == 0);
        prelude.flag("IS_REAL", !self.number.is_complex());
        let own = self.declare_outputs(prelude);

        let (element, value) = match self.number.is_complex() {
            true => ("Scalar", "lhs[at]"),
            false => ("Real", "from_real(lhs[at])"),
        };
        prelude.storage("lhs", "read", element);
        prelude.line(format_args!("fn read_lhs(at: u32) -> Scalar {{ return {value}; }}"));
        if matches!(self.algorithm, Algorithm::Triangular | Algorithm::Solve) {
            prelude.storage("rhs", "read", "Scalar");
        }

        let mut templates = numbers::templates(self.algorithm.scalar(self.number));
        templates.push(template!("linalg/params"));
        if self.algorithm != Algorithm::Triangular {
            templates.push(template!("linalg/team"));
            templates.push(if self.tile == 0 {
                template!("linalg/panel")
            } else {
                template!("linalg/tile")
            });
        }
        templates.extend(own);
        templates
    }

    /// Returns the algorithm's own templates.
    fn declare_outputs(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        let mut output = |name, element| prelude.storage(name, "read_write", element);
        match self.algorithm {
            Algorithm::Triangular => {
                output("solution", "Scalar");
                vec![template!("linalg/triangular")]
            }
            Algorithm::Lu => {
                output("factors", "Scalar");
                output("order", "u32");
                output("signs", "Real");
                vec![template!("linalg/elimination"), template!("linalg/lu")]
            }
            Algorithm::Solve => {
                output("solution", "Scalar");
                output("status", "atomic<u32>");
                vec![template!("linalg/elimination"), template!("linalg/solve")]
            }
            Algorithm::Cholesky => {
                output("factors", "Scalar");
                output("status", "atomic<u32>");
                vec![template!("linalg/cholesky")]
            }
            Algorithm::Qr => {
                output("factors", "Scalar");
                output("triangle", "Scalar");
                vec![template!("linalg/householder"), template!("linalg/qr")]
            }
            Algorithm::Eig => {
                output("values", "Scalar");
                output("vectors", "Scalar");
                vec![template!("linalg/scaling"), template!("linalg/eig")]
            }
            Algorithm::Eigh { has_vectors } => {
                output("values", "Real");
                declare_vectors(prelude, "vector", has_vectors);
                vec![
                    template!("linalg/scaling"),
                    template!("linalg/jacobi"),
                    template!("linalg/eigh"),
                ]
            }
            Algorithm::Svd { has_vectors } => {
                output("values", "Real");
                prelude.flag("HAS_VECTORS", has_vectors);
                declare_vectors(prelude, "left", has_vectors);
                declare_vectors(prelude, "right", has_vectors);
                vec![
                    template!("linalg/scaling"),
                    template!("linalg/jacobi"),
                    template!("linalg/householder"),
                    template!("linalg/svd"),
                ]
            }
        }
    }
}

/// Declares `write_NAME`, and its buffer if it is wanted.
fn declare_vectors(prelude: &mut Prelude, name: &str, is_wanted: bool) {
    let mut body = String::new();
    if is_wanted {
        prelude.storage(&format!("{name}_output"), "read_write", "Scalar");
        body = format!("{name}_output[at] = value;");
    }
    prelude.line(format_args!("fn write_{name}(at: u32, value: Scalar) {{ {body} }}"));
}
