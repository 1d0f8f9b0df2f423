//! The functions that load and store a pack of neighbouring elements of a buffer.

use super::Prelude;
use crate::DType;

/// How a kernel reaches the elements of a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// All at once: they are adjacent, aligned, and at most 32 bits each.
    Packed,
    /// They are adjacent and at most 32 bits each, but not aligned. A load takes the aligned packs
    /// around them, and shifts those.
    Shifted,
    /// One by one, at any stride.
    Elements,
    /// They are the same element.
    Repeated,
    /// There is no buffer: each value is its own address.
    Counter,
}

/// A buffer as a kernel sees it.
pub(super) struct Accessor<'a> {
    name: &'a str,
    access: Access,
    /// Elements in a pack: 4, or 8 so that 16-bit ones fill a 16-byte load.
    width: usize,
    bits: usize,
    /// The dtype whose `decode` and `encode` apply.
    codec: DType,
}

/// The WGSL type in which a dtype is computed.
pub(super) fn value_type(dtype: DType) -> &'static str {
    if matches!(dtype, DType::I64 | DType::U64) { "Long" } else { dtype.wide().name() }
}

pub(super) fn pack_type(dtype: DType, width: usize) -> String {
    match value_type(dtype) {
        value if width == 4 && value != "Long" => format!("vec4<{value}>"),
        value => format!("array<{value}, {width}>"),
    }
}

/// The integer dtype that can carry another's bits.
pub(super) fn carrier(dtype: DType) -> DType {
    if dtype.size() == 8 { DType::I64 } else { DType::U32 }
}

/// `each(0), each(1), ..`
pub(super) fn list(count: usize, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect::<Vec<_>>().join(", ")
}

const LOAD_PARAMETERS: &str = "start: u32, step: u32, stride: u32, last: u32";

impl<'a> Accessor<'a> {
    pub fn new(name: &'a str, dtype: DType, access: Access, width: usize) -> Self {
        Self { name, access, width, bits: 8 * dtype.size(), codec: dtype }
    }

    /// Makes values the stored bits, so that every NaN and subnormal survives a copy.
    pub fn raw_if(self, is_raw: bool) -> Self {
        Self { codec: if is_raw { carrier(self.codec) } else { self.codec }, ..self }
    }

    /// Declares the buffer and `load_NAME`.
    pub fn declare_input(&self, prelude: &mut Prelude) {
        if self.access != Access::Counter {
            prelude.storage(self.name, "read", &self.array_element());
        }
        self.declare_load(prelude);
    }

    /// Declares `load_NAME` for a template that names it, but does not use the result.
    pub fn declare_absent(&self, prelude: &mut Prelude) {
        self.load_function(prelude, &self.pack(), "", &format!("{}()", self.pack()));
    }

    /// Declares a buffer of 16-bit values, and a `load_NAME` that gives eight as they are stored.
    pub fn declare_words(self, prelude: &mut Prelude) {
        let raw = self.raw_if(true);
        prelude.storage(raw.name, "read", &raw.array_element());
        let pair = |word: usize| list(2, |half| raw.element(&strided(2 * word + half)));
        let words = match raw.access {
            Access::Packed => raw.vector(0),
            _ => {
                format!("vec4({})", list(4, |word| format!("encode_two_u32(vec2({}))", pair(word))))
            }
        };
        raw.load_function(prelude, "vec4<u32>", "", &words);
    }

    /// Declares the buffer and `store_NAME`.
    pub fn declare_output(&self, prelude: &mut Prelude) {
        let Self { name, bits, codec, width, .. } = *self;
        // Two invocations may then hold parts of one word.
        let shares_words = bits < 32 && self.access != Access::Packed;
        let element = if shares_words { "atomic<u32>".into() } else { self.array_element() };
        prelude.storage(name, "read_write", &element);
        let pack = self.pack();
        prelude.line(format_args!(
            "fn store_{name}(at: u32, stride: u32, last: u32, pack: {pack}) {{"
        ));
        let lanes = |first: usize, count| list(count, |lane| format!("pack[{}]", first + lane));
        match (self.access, bits) {
            (Access::Packed, 32) => (0..width / 4).for_each(|quad| {
                let values = lanes(4 * quad, 4);
                prelude.line(format_args!("    {name}[at / 4u + {quad}u] = vec4({values});"))
            }),
            (Access::Packed, _) => {
                let words = list(self.words(), |word| match bits {
                    16 => format!("encode_two_{codec}(vec2({}))", lanes(2 * word, 2)),
                    _ => format!("encode_{}(vec4({}))", self.bytes(), lanes(4 * word, 4)),
                });
                prelude.line(format_args!("    {name}[at / {width}u] = {element}({words});"));
            }
            _ => (0..width).for_each(|lane| {
                let at = format!("at + {lane}u * stride");
                let store = match shares_words {
                    true => format!("insert{bits}_{name}({at}, encode_{codec}(pack[{lane}]))"),
                    false => format!("{name}[{at}] = pack[{lane}]"),
                };
                prelude.line(format_args!("    if last >= {lane}u {{ {store}; }}"));
            }),
        }
        prelude.line("}");
        if shares_words {
            let (per_word, mask) = (32 / bits, (1 << bits) - 1);
            prelude.line(format_args!(
                "fn insert{bits}_{name}(at: u32, bits: u32) {{\n    let shift = at % {per_word}u * {bits}u;\n    \
                 atomicAnd(&{name}[at / {per_word}u], ~({mask}u << shift));\n    \
                 atomicOr(&{name}[at / {per_word}u], bits << shift);\n}}"
            ));
        }
    }

    /// Lanes past `last` repeat that one, or come from the buffer's padding. The address comes in
    /// two parts, so that a loop divides only the one that changes; if packed, both are aligned.
    pub fn declare_load(&self, prelude: &mut Prelude) {
        let Self { bits, codec, width, .. } = *self;
        let bytes = self.bytes();
        let mut first = String::new();
        let per_group = if bits == 16 { 2 } else { 4 };
        let values = match self.access {
            Access::Packed => {
                if bits < 32 {
                    first = format!("    let words = {};\n", self.vector(0));
                }
                for group in 0..width / per_group {
                    let values = match bits {
                        32 => self.vector(group),
                        16 => format!("decode_two_{codec}(words[{group}])"),
                        _ if self.words() == 1 => format!("decode_{bytes}(words)"),
                        _ => format!("decode_{bytes}(words[{group}])"),
                    };
                    first += &format!("    let group{group} = {values};\n");
                }
                list(width, |lane| format!("group{}[{}]", lane / per_group, lane % per_group))
            }
            Access::Shifted => {
                first = self.shifted_words();
                list(width, |lane| match bits {
                    32 => format!("bitcast<{codec}>(word{lane})"),
                    16 => format!("decode_two_{codec}(word{})[{}]", lane / 2, lane % 2),
                    _ => format!("decode_{bytes}(word{})[{}]", lane / 4, lane % 4),
                })
            }
            Access::Repeated => {
                first = format!("    let value = {};\n", self.element("at"));
                list(width, |_| "value".into())
            }
            Access::Elements | Access::Counter => list(width, |lane| self.element(&strided(lane))),
        };
        self.load_function(prelude, &self.pack(), &first, &format!("{}({values})", self.pack()));
    }

    fn load_function(&self, prelude: &mut Prelude, result: &str, first: &str, value: &str) {
        prelude.line(format_args!(
            "fn load_{}({LOAD_PARAMETERS}) -> {result} {{\n    let at = start + step;\n{first}    return {value};\n}}",
            self.name
        ));
    }

    /// Statements that leave the words of a pack that is not aligned in `word0`, `word1` and so on.
    fn shifted_words(&self) -> String {
        let Self { name, bits, width, .. } = *self;
        let per_word = 32 / bits;
        let per_vector = self.words().min(4);
        let unit = per_word * per_vector;
        let mut text = format!("    let end = (at + min(last, {}u)) / {unit}u;\n", width - 1);
        let mut words = Vec::new();
        for vector in 0..=self.words() / per_vector {
            text +=
                &format!("    let vector{vector} = {name}[min(at / {unit}u + {vector}u, end)];\n");
            words.extend((0..per_vector).map(|word| match per_vector {
                1 => format!("vector{vector}"),
                _ => format!("vector{vector}[{word}]"),
            }));
        }
        // An index that is not constant would take them out of registers.
        for distance in [2, 1].into_iter().filter(|&distance| distance < per_vector) {
            let is_moved = format!("(at & {}u) != 0u", distance * per_word);
            for word in 0..words.len() - distance {
                text += &format!(
                    "    let moved{distance}_{word} = select({}, {}, {is_moved});\n",
                    words[word],
                    words[word + distance]
                );
            }
            words =
                (0..words.len() - distance).map(|word| format!("moved{distance}_{word}")).collect();
        }
        for (word, pair) in words.windows(2).enumerate() {
            let shift = format!("(at % {per_word}u * {bits}u)");
            let value = match bits {
                32 => pair[0].clone(),
                _ => format!("({} >> {shift}) | (({} << 1u) << (31u - {shift}))", pair[0], pair[1]),
            };
            text += &format!("    let word{word} = {value};\n");
        }
        text
    }

    /// One of the buffer's elements that a packed load covers.
    fn vector(&self, number: usize) -> String {
        let name = self.name;
        let values = if self.bits == 32 { 4 } else { self.width };
        format!("{name}[start / {values}u + step / {values}u + {number}u]")
    }

    fn element(&self, at: &str) -> String {
        let Self { name, bits, codec, .. } = *self;
        match bits {
            _ if self.access == Access::Counter => at.to_owned(),
            32 | 64 => format!("{name}[{at}]"),
            _ => format!(
                "decode_{codec}(({name}[{at} / {0}u] >> ({at} % {0}u * {bits}u)) & {1}u)",
                32 / bits,
                (1 << bits) - 1
            ),
        }
    }

    /// The stem of the functions that convert four bytes at once.
    fn bytes(&self) -> &'static str {
        if self.codec == DType::I8 { "signed_bytes" } else { "bytes" }
    }

    fn pack(&self) -> String {
        pack_type(self.codec, self.width)
    }

    fn words(&self) -> usize {
        self.width * self.bits / 32
    }

    fn array_element(&self) -> String {
        match (self.bits, matches!(self.access, Access::Packed | Access::Shifted)) {
            (32, true) if self.access == Access::Shifted => "vec4<u32>".into(),
            (32, true) => format!("vec4<{}>", self.codec),
            (32 | 64, _) => value_type(self.codec).into(),
            (_, true) if self.words() > 1 => format!("vec{}<u32>", self.words()),
            _ => "u32".into(),
        }
    }
}

/// The address of a lane's element, in a load.
fn strided(lane: usize) -> String {
    format!("(at + min({lane}u, last) * stride)")
}
