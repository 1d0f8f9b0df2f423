//! A tensor's values through serde: `{"f32": {"shape": [2], "values": [1.0, 2.0]}}`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Tensor;
use crate::{Complex32, Complex64, DType, Device, Element, Result};

#[derive(Serialize, Deserialize)]
struct Array<T> {
    shape: Vec<usize>,
    values: Vec<T>,
}

/// Binary formats store a variant's position, so new dtypes go at the end.
macro_rules! stored_form {
    ($($dtype:ident: $T:ty),*) => {
        #[derive(Serialize, Deserialize)]
        #[serde(rename = "Tensor", rename_all = "lowercase")]
        enum Values {
            $($dtype(Array<$T>),)*
        }

        impl Values {
            fn of(tensor: &Tensor) -> Result<Self> {
                let shape = tensor.shape().to_vec();
                Ok(match tensor.dtype() {
                    $(DType::$dtype => Self::$dtype(Array { shape, values: tensor.cast(<$T>::DTYPE).to_vec()? }),)*
                })
            }

            fn into_tensor(self) -> Result<Tensor> {
                match self {
                    $(Self::$dtype(Array { shape, values }) => Tensor::from_vec(values, &shape, &Device::cpu())?.cast(DType::$dtype).eval(),)*
                }
            }
        }
    };
}

// Formats have no 16-bit floats, and f32 holds every one.
stored_form! {
    F32: f32, F16: f32, BF16: f32, F64: f64, I32: i32, U32: u32, I64: i64, U8: u8, Bool: bool,
    I8: i8, I16: i16, U16: u16, U64: u64, C64: Complex32, C128: Complex64
}

/// Writes the dtype, the shape and the values, and nothing of the device.
impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Values::of(self).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// Gives a tensor on the CPU.
impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Values::deserialize(deserializer)?.into_tensor().map_err(de::Error::custom)
    }
}
