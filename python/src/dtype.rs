//! Dtypes, which in Python are NumPy's own objects.

use anygpu::DType;
use pyo3::{exceptions::PyTypeError, prelude::*, sync::PyOnceLock};

const NAMES: [(DType, &str); 15] = [
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::I64, "int64"),
    (DType::I32, "int32"),
    (DType::Bool, "bool"),
    (DType::F16, "float16"),
    (DType::BF16, "bfloat16"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::C64, "complex64"),
    (DType::C128, "complex128"),
];

/// A dtype on its way from Python or to it.
#[derive(Clone, Copy)]
pub struct Dtype(pub DType);

fn position(dtype: DType) -> usize {
    NAMES.iter().position(|(own, _)| *own == dtype).expect("every dtype has a name")
}

pub fn name(dtype: DType) -> &'static str {
    NAMES[position(dtype)].1
}

/// In the order of `NAMES`.
fn objects(py: Python<'_>) -> PyResult<&'static [Py<PyAny>]> {
    static OBJECTS: PyOnceLock<Vec<Py<PyAny>>> = PyOnceLock::new();
    let all = OBJECTS.get_or_try_init(py, || {
        let module = py.import("anygpu._dtypes")?;
        NAMES.iter().map(|(_, name)| module.getattr(name).map(Bound::unbind)).collect()
    })?;
    Ok(all)
}

impl FromPyObject<'_, '_> for Dtype {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let all = objects(py)?;
        let find = |object: &Bound<'_, PyAny>| all.iter().position(|own| own.is(object));
        let found = match find(&object) {
            None => find(&py.import("anygpu._dtypes")?.call_method1("as_dtype", (object,))?),
            found => found,
        };
        found.map(|at| Self(NAMES[at].0)).ok_or_else(|| PyTypeError::new_err("it is not a dtype"))
    }
}

impl<'py> IntoPyObject<'py> for Dtype {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(objects(py)?[position(self.0)].bind(py).clone())
    }
}

/// The kinds of number, each of which holds those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
}

impl Kind {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            _ if dtype.is_integer() => Self::Integer,
            _ if dtype.is_float() => Self::Float,
            _ => Self::Complex,
        }
    }

    pub fn default_dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::Integer => DType::I64,
            Self::Float => DType::F32,
            Self::Complex => DType::C64,
        }
    }

    /// The dtype of a Python number of this kind together with an array. It matters only if its kind is higher.
    pub fn beside(self, dtype: DType) -> DType {
        match self {
            _ if self <= Self::of(dtype) => dtype,
            Self::Complex => dtype.promote(DType::C64),
            _ => self.default_dtype(),
        }
    }
}

#[pyfunction]
fn promote(dtypes: Vec<Dtype>, numbers: Vec<crate::operand::Number>) -> Dtype {
    let strong = dtypes.iter().fold(DType::Bool, |all, own| all.promote(own.0));
    Dtype(numbers.iter().fold(strong, |all, number| number.kind().beside(all)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(promote, module)?)
}
