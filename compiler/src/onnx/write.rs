//! Builds ONNX models in code, for tests and benchmarks.

use super::proto::*;

#[derive(Clone, Debug)]
pub enum Setting {
    Int(i64),
    Float(f32),
    Text(&'static str),
    Ints(Vec<i64>),
}

/// Methods take and return tensor names.
#[derive(Clone, Debug, Default)]
pub struct Writer {
    graph: GraphProto,
}

fn value_info(name: &str, elem_type: i32, shape: Option<&[usize]>) -> ValueInfo {
    let dimension = |&size: &usize| Dimension { value: Some(size as i64), param: None };
    let shape = shape.map(|shape| Shape { dim: shape.iter().map(dimension).collect() });
    ValueInfo { name: name.into(), kind: Some(ValueType { tensor: Some(TensorType { elem_type, shape }) }) }
}

impl Writer {
    pub fn input(&mut self, name: &str, elem_type: i32, shape: &[usize]) -> String {
        self.graph.input.push(value_info(name, elem_type, Some(shape)));
        name.into()
    }

    /// A constant of type float32, int64, or an integer type of 8 to 32 bits.
    pub fn constant(&mut self, data_type: i32, shape: &[usize], values: &[f64]) -> String {
        let name = format!("k{}", self.graph.initializer.len());
        let dims = shape.iter().map(|&size| size as i64).collect();
        let mut tensor = TensorProto { name: name.clone(), data_type, dims, ..Default::default() };
        match data_type {
            types::FLOAT => tensor.float_data = values.iter().map(|&value| value as f32).collect(),
            types::INT64 => tensor.int64_data = values.iter().map(|&value| value as i64).collect(),
            _ => tensor.int32_data = values.iter().map(|&value| value as i32).collect(),
        }
        self.graph.initializer.push(tensor);
        name
    }

    pub fn scalar(&mut self, value: f64) -> String {
        self.constant(types::FLOAT, &[], &[value])
    }

    pub fn list(&mut self, values: &[i64]) -> String {
        self.constant(types::INT64, &[values.len()], &values.iter().map(|&value| value as f64).collect::<Vec<_>>())
    }

    /// `op` may start with a domain and a colon.
    pub fn node(&mut self, op: &str, inputs: &[&str], settings: &[(&str, Setting)]) -> String {
        let (domain, op_type) = op.split_once(':').unwrap_or(("", op));
        let name = format!("{}{}", op_type.to_lowercase(), self.graph.node.len());
        let attribute = settings.iter().map(|(name, setting)| {
            let named = Attribute { name: name.to_string(), ..Default::default() };
            match setting.clone() {
                Setting::Float(value) => Attribute { f: Some(value), kind: 1, ..named },
                Setting::Int(value) => Attribute { i: Some(value), kind: 2, ..named },
                Setting::Text(value) => Attribute { s: Some(value.into()), kind: 3, ..named },
                Setting::Ints(ints) => Attribute { ints, kind: 7, ..named },
            }
        });
        self.graph.node.push(NodeProto {
            input: inputs.iter().map(|name| name.to_string()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            op_type: op_type.into(),
            attribute: attribute.collect(),
            domain: domain.into(),
        });
        name
    }

    pub fn finish(mut self, outputs: &[&str]) -> ModelProto {
        self.graph.name = "model".into();
        self.graph.output = outputs.iter().map(|name| value_info(name, types::FLOAT, None)).collect();
        let opset_import = vec![OperatorSet { domain: String::new(), version: 21 }];
        ModelProto { ir_version: 10, graph: Some(self.graph), opset_import }
    }
}
