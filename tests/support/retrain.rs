//! What training and calibrating again do to a generated model.

use hwgen_compiler::onnx::proto::{ModelProto, types};
use std::collections::HashSet;

/// Other weights, biases, scales and zero points, of the same types. Powers of two stay so.
pub fn retrained(source: &ModelProto, seed: u64) -> ModelProto {
    let (mut model, mut random) = (source.clone(), fastrand::Rng::with_seed(seed));
    let graph = model.graph.as_mut().unwrap();
    let inputs = |operators: &[&str], index: usize| -> HashSet<String> {
        let nodes = graph.node.iter().filter(|node| operators.contains(&node.op_type.as_str()));
        nodes.filter_map(|node| node.input.get(index).cloned()).collect()
    };
    let (scales, zeros) = (inputs(&["DequantizeLinear", "Quant"], 1), inputs(&["QuantizeLinear"], 2));
    let biases = inputs(&["Conv", "Gemm"], 2);
    for tensor in &mut graph.initializer {
        if [types::INT8, types::INT16].contains(&tensor.data_type) && tensor.dims.len() > 1 {
            random.shuffle(&mut tensor.int32_data);
            random.shuffle(&mut tensor.raw_data);
        } else if scales.contains(&tensor.name) {
            tensor.float_data.iter_mut().for_each(|scale| *scale *= random.choice([0.5, 1.0, 2.0]).unwrap());
        } else if zeros.contains(&tensor.name) {
            tensor.raw_data.fill(random.i8(-20..20) as u8);
        } else if biases.contains(&tensor.name) {
            tensor.float_data.iter_mut().for_each(|bias| *bias = f32::from(random.i8(-20..20)) / 16.0);
        }
    }
    model
}
