//! The parts of ONNX's messages that are read. Other fields are skipped.

use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut},
    encoding::{self, DecodeContext, WireType},
};

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = 1)]
    pub ir_version: i64,
    #[prost(message, tag = 7)]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = 8)]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = 14)]
    pub metadata: Vec<Entry>,
    #[prost(message, repeated, tag = 25)]
    pub functions: Vec<Function>,
}

#[derive(Clone, Message)]
pub struct Opset {
    #[prost(string, tag = 1)]
    pub domain: String,
    #[prost(int64, tag = 2)]
    pub version: i64,
}

#[derive(Clone, Message)]
pub struct Entry {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

#[derive(Clone, Message)]
pub struct Function {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, repeated, tag = 4)]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    pub outputs: Vec<String>,
    #[prost(message, repeated, tag = 7)]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = 9)]
    pub opsets: Vec<Opset>,
    #[prost(string, tag = 10)]
    pub domain: String,
    #[prost(message, repeated, tag = 11)]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = 13)]
    pub overload: String,
}

#[derive(Clone, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = 1)]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = 5)]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = 11)]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 12)]
    pub outputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 15)]
    pub sparse_initializers: Vec<SparseTensor>,
}

#[derive(Clone, Message)]
pub struct Node {
    #[prost(string, repeated, tag = 1)]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub outputs: Vec<String>,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub operator: String,
    #[prost(message, repeated, tag = 5)]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = 7)]
    pub domain: String,
    #[prost(string, tag = 8)]
    pub overload: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum AttributeKind {
    Undefined = 0,
    Float = 1,
    Int = 2,
    Text = 3,
    Tensor = 4,
    Graph = 5,
    Floats = 6,
    Ints = 7,
    Texts = 8,
    SparseTensor = 11,
}

#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(float, tag = 2)]
    pub float: f32,
    #[prost(int64, tag = 3)]
    pub int: i64,
    #[prost(bytes, tag = 4)]
    pub text: Vec<u8>,
    #[prost(message, boxed, tag = 5)]
    pub tensor: Option<Box<Tensor>>,
    #[prost(message, boxed, tag = 6)]
    pub graph: Option<Box<Graph>>,
    #[prost(float, repeated, tag = 7)]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = 8)]
    pub ints: Vec<i64>,
    #[prost(bytes, repeated, tag = 9)]
    pub texts: Vec<Vec<u8>>,
    #[prost(enumeration = "AttributeKind", tag = 20)]
    pub kind: i32,
    /// In a function, the caller's attribute that this one stands for.
    #[prost(string, tag = 21)]
    pub reference: String,
    #[prost(message, boxed, tag = 22)]
    pub sparse_tensor: Option<Box<SparseTensor>>,
}

#[derive(Clone, Message)]
pub struct ValueInfo {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, tag = 2)]
    pub kind: Option<Type>,
}

#[derive(Clone, Message)]
pub struct Type {
    #[prost(message, tag = 1)]
    pub tensor: Option<TensorType>,
}

#[derive(Clone, Message)]
pub struct TensorType {
    #[prost(int32, tag = 1)]
    pub element_type: i32,
    #[prost(message, tag = 2)]
    pub shape: Option<Shape>,
}

#[derive(Clone, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = 1)]
    pub dimensions: Vec<Dimension>,
}

#[derive(Clone, Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = 1)]
    pub size: Option<i64>,
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Clone, Message)]
pub struct SparseTensor {
    #[prost(message, required, tag = 1)]
    pub values: Tensor,
    #[prost(message, required, tag = 2)]
    pub indices: Tensor,
    #[prost(int64, repeated, tag = 3)]
    pub shape: Vec<i64>,
}

#[derive(Clone, Message)]
pub struct TensorFields {
    #[prost(int64, repeated, tag = 1)]
    pub shape: Vec<i64>,
    #[prost(int32, tag = 2)]
    pub element_type: i32,
    #[prost(float, repeated, tag = 4)]
    pub floats: Vec<f32>,
    /// Also narrower integers, and the bits of 16-bit floats.
    #[prost(int32, repeated, tag = 5)]
    pub ints: Vec<i32>,
    #[prost(int64, repeated, tag = 7)]
    pub longs: Vec<i64>,
    #[prost(string, tag = 8)]
    pub name: String,
    #[prost(double, repeated, tag = 10)]
    pub doubles: Vec<f64>,
    /// Also u32.
    #[prost(uint64, repeated, tag = 11)]
    pub unsigned_longs: Vec<u64>,
    #[prost(message, repeated, tag = 13)]
    pub external: Vec<Entry>,
    #[prost(bool, tag = 14)]
    pub is_external: bool,
}

/// Its raw bytes stay in the file, and only their place is noted. So they are later read straight into a tensor.
#[derive(Clone, Debug, Default)]
pub struct Tensor {
    pub fields: TensorFields,
    pub raw: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// How far its start is from the end of the file.
    pub from_end: u64,
    pub len: u64,
}

const RAW_DATA: u32 = 9;

impl Message for Tensor {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if tag != RAW_DATA {
            return self.fields.merge_field(tag, wire_type, input, context);
        }
        encoding::check_wire_type(WireType::LengthDelimited, wire_type)?;
        let len = encoding::decode_varint(input)?;
        self.raw = Some(Span { from_end: input.remaining() as u64, len });
        // The length of the enclosing message has been checked, so one that is too long fails there or in reading.
        input.advance(len.min(input.remaining() as u64) as usize);
        Ok(())
    }

    fn encode_raw(&self, output: &mut impl BufMut) {
        self.fields.encode_raw(output);
    }

    /// With the raw bytes, so that it tells what a copy would cost.
    fn encoded_len(&self) -> usize {
        self.fields.encoded_len() + self.raw.map_or(0, |raw| raw.len.min(raw.from_end) as usize)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}
