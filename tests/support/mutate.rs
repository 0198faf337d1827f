//! Damages models and files.

use fastrand::Rng;
use hwgen_compiler::onnx::proto::{ModelProto, TensorProto, types};
use itertools::Itertools;
use serde_json::{Value, json};

const INTEGERS: [i64; 12] = [0, 1, -1, 2, 3, 7, -9, 255, 1 << 31, 1 << 33, i64::MAX, i64::MIN];
const FLOATS: [f32; 8] = [0.0, -1.0, 1e-38, 1e38, 1e-9, 1e9, f32::NAN, f32::INFINITY];
const TOKENS: &str = "0|-1|9|99999999999999999999|1e999|nan|,|;|.|\"|'|\n|\r|\t| |(|)|[|{|#|\u{feff}|\u{2212}|\0|label|sep=;|True|<f2|>c8|O";

pub fn graph(model: &mut ModelProto, random: &mut Rng) {
    let (graph, names) = (model.graph.as_mut().unwrap(), hwgen_compiler::onnx::operator_names().collect_vec());
    let (number, mut none) = (random.choice(INTEGERS).unwrap(), TensorProto::default());
    let other = random.choice(&graph.node).and_then(|node| node.output.first().cloned()).unwrap_or_default();
    let Some(node) = random.choice(graph.node.iter_mut()) else { return };
    let tensor = random.choice(graph.initializer.iter_mut()).unwrap_or(&mut none);
    fn set<T: Clone>(random: &mut Rng, list: &mut [T], value: T) {
        random.choice(list.iter_mut()).into_iter().for_each(|own| *own = value.clone());
    }
    match random.u8(..14) {
        0 | 1 => node.op_type = random.choice(names).unwrap().into(),
        2 => {
            let name = random.choice([tensor.name.clone(), other, String::new()]).unwrap();
            if random.bool() { set(random, &mut node.input, name) } else { node.input.push(name) }
        }
        3 | 4 => random.choice(node.attribute.iter_mut()).into_iter().for_each(|attribute| {
            (attribute.i, attribute.f) = (Some(number), random.choice(FLOATS));
            set(random, &mut attribute.ints, number);
        }),
        5 => set(random, &mut tensor.int64_data, number),
        6 => {
            let value = random.choice(FLOATS).unwrap();
            set(random, &mut tensor.float_data, value);
        }
        7 => {
            *tensor =
                TensorProto { name: tensor.name.clone(), dims: vec![0], data_type: types::FLOAT, ..Default::default() }
        }
        8 => match random.u8(..3) {
            0 => tensor.dims.insert(random.usize(..=tensor.dims.len()), 1),
            1 => tensor.dims = vec![tensor.dims.iter().fold(1, |count, &size| size.wrapping_mul(count))],
            _ => random.shuffle(&mut tensor.dims),
        },
        9 => tensor.data_type = random.i32(0..28),
        10 => _ = if random.bool() { node.input.pop().is_some() } else { node.attribute.pop().is_some() },
        11 => model.opset_import[0].version = random.i64(0..26),
        _ => {
            let port = graph.input[0].kind.as_mut().unwrap().tensor.as_mut().unwrap();
            let dims = &mut port.shape.as_mut().unwrap().dim;
            match random.u8(..3) {
                0 => port.elem_type = random.i32(0..28),
                1 => drop(dims.pop()),
                _ => random.choice(dims.iter_mut()).into_iter().for_each(|dim| dim.value = Some(number)),
            }
        }
    }
}

/// Half the changes fall into the first bytes, where headers are.
pub fn bytes(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.choice([1, 1, 2, 5]).unwrap() {
        let reach = if random.bool() { bytes.len().min(160) } else { bytes.len() };
        let start = random.usize(..=reach);
        let (end, next) = ((start + random.usize(..12)).min(bytes.len()), (start + 1).min(bytes.len()));
        let token = random.choice(TOKENS.split('|').collect_vec()).unwrap().as_bytes();
        let (span, new) = match random.u8(..12) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (start..end, Vec::new()),
            2 => (start..start, bytes[start..end].repeat(random.usize(..300))),
            3 | 4 => (start..start, token.to_vec()),
            5..=7 => (start..(start + token.len()).min(bytes.len()), token.to_vec()),
            8 => (start..end, vec![random.choice([0, 0x7f, 0xff]).unwrap(); end - start]),
            _ => (start..next, vec![random.u8(..)]),
        };
        bytes.splice(span, new);
    }
    bytes
}

fn value(own: &mut Value, random: &mut Rng) {
    let number = json!(random.choice(INTEGERS).unwrap());
    match own {
        Value::Object(entries) if !entries.is_empty() && random.u8(..16) > 0 => {
            value(random.choice(entries.values_mut()).unwrap(), random)
        }
        Value::Array(items) if !items.is_empty() && random.u8(..6) > 0 => {
            value(random.choice(items.iter_mut()).unwrap(), random)
        }
        Value::Array(items) if random.bool() => {
            *items = items.iter().cycle().take(random.usize(..=2 * items.len())).cloned().collect()
        }
        Value::Number(_) if random.bool() => *own = number,
        _ => {
            *own = random
                .choice([
                    number,
                    json!(u64::MAX),
                    json!(1e300),
                    json!(-0.5),
                    json!(""),
                    json!([]),
                    json!(false),
                    json!("block"),
                ])
                .unwrap()
        }
    }
}

/// JSON and TOML mostly stay well formed.
pub fn file(name: &str, whole: &[u8], random: &mut Rng) -> Vec<u8> {
    let parsed = match name.rsplit('.').next() {
        Some("json") => serde_json::from_slice::<Value>(whole).ok(),
        Some("toml") => toml::from_slice(whole).ok(),
        _ => None,
    };
    let Some(mut parsed) = parsed.filter(|_| random.u8(..5) > 0) else { return bytes(whole.into(), random) };
    (0..random.usize(1..3)).for_each(|_| value(&mut parsed, random));
    if name.ends_with("toml") { toml::to_string(&parsed).unwrap_or_default().into() } else { parsed.to_string().into() }
}
