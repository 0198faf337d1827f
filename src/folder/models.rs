//! What a folder keeps of the model: its integer graph, and its ONNX files.

use super::{FLOAT, REFERENCE, REPORT, SOURCE, damaged, read_json};
use hwgen_compiler::host::Host;
use hwgen_compiler::integer::Graph;
use hwgen_compiler::model::{Model, Signature};
use hwgen_compiler::{Result, onnx};
use serde::Deserialize;
use std::path::Path;

const FOREIGN: &str = "it belongs to another design";

pub struct Models {
    pub source: Model,
    /// The model before hwgen quantized it, if it did, and the error that this was reported to cost.
    pub float: Option<(Model, f64)>,
}

/// `nodes` are those that the design names.
pub(super) fn graph(folder: &Path, host: &Host, mut nodes: impl Iterator<Item = usize>) -> Result<Graph> {
    let path = folder.join(REFERENCE);
    let graph: Graph = read_json(&path)?;
    graph.verify().map_err(|fault| damaged(&path, fault))?;
    let sizes = |ids: &[usize]| ids.iter().map(|&id| graph.nodes[id].elements).collect::<Vec<_>>();
    let fits = host.encoders.iter().map(|encoder| encoder.order.count()).eq(sizes(&graph.inputs))
        && host.decoders.iter().map(|decoder| decoder.order.count()).eq(sizes(&graph.outputs));
    if fits && nodes.all(|node| node < graph.nodes.len()) { Ok(graph) } else { Err(damaged(&path, FOREIGN)) }
}

pub fn models(folder: &Path, host: &Host) -> Result<Models> {
    #[derive(Deserialize)]
    struct Loss {
        error: f64,
    }
    #[derive(Deserialize)]
    struct Reported {
        compression: Option<Loss>,
    }
    let Reported { compression } = read_json(&folder.join(REPORT))?;
    let float = compression.map(|loss| import(&folder.join(FLOAT), host).map(|model| (model, loss.error)));
    Ok(Models { source: import(&folder.join(SOURCE), host)?, float: float.transpose()? })
}

fn import(path: &Path, host: &Host) -> Result<Model> {
    let model = onnx::import(&onnx::read(path)?).map_err(|error| damaged(path, error.cause))?;
    let fits = |own: &[(Signature, usize)], wanted: &[Signature]| {
        own.iter().map(|(own, _)| (&own.name, &own.shape)).eq(wanted.iter().map(|wanted| (&wanted.name, &wanted.shape)))
    };
    let same = fits(&model.inputs, &host.inputs) && fits(&model.outputs, &host.outputs());
    if same { Ok(model) } else { Err(damaged(path, FOREIGN)) }
}
