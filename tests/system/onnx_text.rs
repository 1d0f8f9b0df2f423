//! Writes small ONNX models from text, with nothing of the library's reader.

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 128 {
        bytes.push(number as u8 | 128);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

fn int(tag: u64, value: i64) -> Vec<u8> {
    [varint(tag << 3), varint(value as u64)].concat()
}

fn field(tag: u64, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let contents = contents.as_ref();
    [&varint(tag << 3 | 2), &varint(contents.len() as u64), contents].concat()
}

/// Of `1` or of `[1,2]`.
fn numbers<T: std::str::FromStr>(text: &str) -> Option<Vec<T>> {
    text.trim_matches(['[', ']']).split(',').map(|number| number.parse().ok()).collect()
}

fn tensor(name: &str, shape: &[usize], element_type: i64, bytes: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|&size| int(1, size as i64)).collect();
    field(5, [sizes, int(2, element_type), field(8, name), field(9, bytes)].concat())
}

/// A number or a list stands for a constant.
fn constant(text: &str) -> Option<Vec<u8>> {
    let floats = numbers::<f32>(text).filter(|_| !text.starts_with(char::is_alphabetic))?;
    let shape = if text.starts_with('[') { vec![floats.len()] } else { vec![] };
    Some(match numbers::<i64>(text) {
        Some(ints) => tensor(text, &shape, 7, anygpu::bytemuck::cast_slice(&ints)),
        None => tensor(text, &shape, 1, anygpu::bytemuck::cast_slice(&floats)),
    })
}

fn attribute(name: &str, value: &str) -> Vec<u8> {
    let (tag, kind) = if value.starts_with('[') { (8, 7) } else { (3, 2) };
    let values = numbers(value).unwrap().into_iter().flat_map(|value| int(tag, value)).collect();
    field(5, [field(1, name), values, int(20, kind)].concat())
}

pub struct Weight<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    pub values: Vec<f32>,
}

/// Each line is `result = Operator a b key=value`. The model takes `x` and gives `y`.
pub fn model(text: &str, weights: &[Weight<'_>]) -> Vec<u8> {
    let mut graph = [field(11, field(1, "x")), field(12, field(1, "y"))].concat();
    let mut constants = std::collections::BTreeSet::new();
    for line in text.trim().lines() {
        let [result, "=", operator, words @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let mut node = [field(2, result), field(4, operator)].concat();
        for word in words {
            match word.split_once('=') {
                Some((name, value)) => node.extend(attribute(name, value)),
                None => {
                    node.extend(field(1, word));
                    constants.extend(constant(word));
                }
            }
        }
        graph.extend(field(1, node));
    }
    graph.extend(constants.into_iter().flatten());
    for Weight { name, shape, values } in weights {
        graph.extend(tensor(name, shape, 1, anygpu::bytemuck::cast_slice(values)));
    }
    [int(1, 8), field(7, graph), field(8, int(2, 17))].concat()
}
