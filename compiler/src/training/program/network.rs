//! A float model with its trainable tensors, and the same model with trained values.

use super::Parameter;
use super::marks::{Freeze, LAYERS, Norm, mark_dropouts, mark_norms, store, trained_names};
use super::tape::{Scale, Tape};
use super::view::{Block, View, packed_axes};
use crate::ir::index_map::{FILL, IndexMap};
use crate::ir::model::{Binary, Id, Model, Op};
use crate::ir::tensor::{Tensor, inverse};
use crate::onnx::proto::{ModelProto, NodeProto};
use crate::onnx::{self, node_name};
use crate::{Code, Error, Result};
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};

/// Trained weights can reach this, however small they start.
const LEAST_WEIGHT: f64 = 4.0;

pub struct Network {
    /// Its trained tensors hold a placeholder, and each dropout is a product with the share that it keeps.
    pub model: Model,
    /// Starts the names of sites and parameters.
    pub prefix: String,
    pub dropouts: HashSet<Id>,
    /// Each is a product with its scale and a sum with its shift, and is found by the second.
    pub(super) norms: HashMap<Id, Norm>,
    /// For each output: itself or what its final Softmax takes, and whether it is probabilities.
    pub logits: Vec<(Id, bool)>,
    /// By the node of the initializer.
    trained: HashMap<Id, (String, Tensor)>,
}

/// The views of a network's constants, by node.
pub type Weights = BTreeMap<Id, View>;

/// The model with these values, by name after `prefix`, and nothing else changed.
pub fn export(source: &ModelProto, prefix: &str, values: &BTreeMap<String, Vec<f64>>) -> ModelProto {
    let mut model = source.clone();
    for tensor in model.graph.iter_mut().flat_map(|graph| &mut graph.initializer) {
        if let Some(values) = values.get(&format!("{prefix}{}", tensor.name)) {
            store(tensor, values.iter().copied());
        }
    }
    model
}

impl Network {
    pub fn new(source: &ModelProto, prefix: &str, freeze: &Freeze) -> Result<Self> {
        let (plain, trace) = onnx::import_traced(source)?;
        if let Some(node) = plain.nodes.iter().find(|node| matches!(node.op, Op::Quantize(_))) {
            return Err(Error::unsupported(
                format!("node {:?} is a quantizer, which has no gradient", node.name),
                "train the float model, and quantize what it exports",
            )
            .about(&node.name));
        }
        if let Some((node, _)) = trace.nodes.iter().find(|(node, _)| onnx::is_recurrent(node)) {
            let name = node_name(node);
            let cause = format!("node {name:?} is a recurrent layer, which a training engine cannot run");
            return Err(Error::unsupported(cause, "train it elsewhere, and build it without --train").about(name));
        }
        let is_sparse = |name: &String| {
            source
                .graph
                .iter()
                .flat_map(|graph| &graph.sparse_initializer)
                .any(|own| own.values.as_ref().is_some_and(|own| own.name == *name))
        };
        let is_hidden = |node: &Cow<NodeProto>| {
            let is_copy = matches!(node, Cow::Owned(_));
            is_copy && (LAYERS.contains(&node.op_type.as_str()) || node.op_type == "Dropout")
                || node.input.iter().any(is_sparse)
        };
        if let Some((node, _)) = trace.nodes.iter().find(|(node, _)| is_hidden(node)) {
            let name = node_name(node);
            return Err(Error::unsupported(
                format!(
                    "node {name:?} is fused, sparse, or inside a function or a subgraph, where hwgen cannot train it"
                ),
                "export the model with plain operators and dense weights; onnx.inliner removes functions",
            )
            .about(name));
        }
        let constant = |name: &String| plain.constant(*trace.tensors.get(name)?);
        let mut marked = source.clone();
        let graph = marked.graph.get_or_insert_default();
        let names = trained_names(graph, freeze)?;
        let dropouts = mark_dropouts(graph, |name| constant(name)?.uniform())?;
        let values = |name: &String| Some(constant(name)?.values.clone());
        let norms = mark_norms(graph, &names, values, |name| Some(plain.nodes[*trace.tensors.get(name)?].shape.len()))?;
        if freeze.learns_norms && norms.is_empty() {
            return Err(Error::bad_setting(
                "the model has no BatchNormalization node that can learn",
                "leave out --learn-batchnorm, or export without folding them: do_constant_folding=False",
            ));
        }
        // The importer would drop a bias of zeros.
        for tensor in graph.initializer.iter_mut().filter(|tensor| names.contains(&tensor.name)) {
            store(tensor, std::iter::repeat_n(2.0, constant(&tensor.name.clone()).map_or(0, |own| own.values.len())));
        }
        let (model, marks) = onnx::import_traced(&marked)?;
        let id = |name: &String| marks.tensors.get(name).copied();
        let trained: HashMap<_, _> =
            names.into_iter().filter_map(|name| Some((id(&name)?, (name.clone(), constant(&name)?.clone())))).collect();
        if trained.is_empty() {
            let frozen = !freeze.names.is_empty() || freeze.all_but_last == Some(0);
            return Err(Error::new(
                if frozen { Code::BadSetting } else { Code::Unsupported },
                "the model has no weights left to train",
                "give a float model with Conv, Gemm or MatMul layers, and do not freeze them all",
            ));
        }
        let stored = plain.nodes.iter().enumerate().filter_map(|(id, node)| Some((node, plain.constant(id)?)));
        if let Some((node, _)) = stored.into_iter().find(|(_, tensor)| tensor.values.iter().any(|value| value.is_nan()))
        {
            return Err(Error::invalid_model(
                format!("the tensor {:?} holds NaN", node.name),
                "initialise the model again",
            )
            .about(&node.name));
        }
        let logits = model.outputs.iter().map(|&(_, output)| {
            let mut nodes = marks.nodes.iter().map(|(node, _)| node);
            let softmax = nodes.find(|node| node.op_type.ends_with("Softmax") && id(&node.output[0]) == Some(output));
            let logits = softmax.and_then(|node| id(&node.input[0])).unwrap_or(output);
            (logits, softmax.is_some_and(|node| node.op_type == "Softmax"))
        });
        Ok(Self {
            prefix: prefix.into(),
            dropouts: dropouts.iter().filter_map(id).collect(),
            norms: norms.into_iter().filter_map(|(name, norm)| Some((id(&name)?, norm))).collect(),
            logits: logits.collect(),
            trained,
            model,
        })
    }

    pub(super) fn is_half_a_norm(&self, id: Id) -> bool {
        self.norms.keys().any(|&norm| self.model.nodes[norm].inputs[0] == id)
    }

    /// For a constant that is trained weights times a number, as a Gemm's bias with its beta is: those and the number.
    pub(super) fn multiple_of_weights(&self, id: Id) -> Option<(Id, f64)> {
        let (Op::Binary(Binary::Mul), inputs) = self.model.nodes[id].folded.as_deref()? else { return None };
        let is_trained = |id: Id| self.origin(id).map_or(true, |origin| origin.is_some());
        let plain = is_trained(inputs[0]) && !is_trained(inputs[1]);
        let factor = self.model.constant(inputs[1])?.uniform()?;
        (plain && self.model.nodes[inputs[0]].shape == self.model.nodes[id].shape).then_some((inputs[0], factor))
    }

    /// The trained tensor that a constant is made of, with the index there of each element.
    fn origin(&self, id: Id) -> Result<Option<(Id, Vec<u32>)>> {
        let node = &self.model.nodes[id];
        if self.trained.contains_key(&id) {
            return Ok(Some((id, (0..node.elements() as u32).collect())));
        }
        let Some((op, inputs)) = node.folded.as_deref() else { return Ok(None) };
        let origins: Vec<_> = inputs.iter().map(|&input| self.origin(input)).try_collect()?;
        let Some((root, indices)) = origins.into_iter().flatten().next() else { return Ok(None) };
        match op {
            Op::Reshape => Ok(Some((root, indices))),
            Op::Gather { sources, .. } if !sources.contains(&FILL) => {
                Ok(Some((root, sources.iter().map(|&at| indices[at as usize]).collect())))
            }
            _ => Err(self.untrainable(root, id)),
        }
    }

    fn untrainable(&self, root: Id, at: Id) -> Error {
        let name = &self.trained[&root].0;
        let cause = format!(
            "node {:?} does more than reorder the weights {name:?} before they are used",
            self.model.nodes[at].name
        );
        Error::unsupported(cause, format!("fold that into the weights, or give --freeze {name}"))
            .about(&self.model.nodes[at].name)
    }

    /// Adds the parameters to the program, each laid out as its first layer reads it. Returns their numbers too.
    pub fn bind(&self, tape: &mut Tape) -> Result<(Weights, std::ops::Range<usize>)> {
        let first = tape.program.parameters.len();
        let mut weights = Weights::new();
        let mut laid: HashMap<Id, (View, Vec<u32>)> = HashMap::new();
        let read = self.model.live().into_iter().flat_map(|id| &self.model.nodes[id].inputs);
        let read = read.map(|&id| self.multiple_of_weights(id).map_or(id, |(weights, _)| weights));
        for id in read.filter(|&id| self.model.constant(id).is_some()).unique() {
            let Some((root, indices)) = self.origin(id)? else { continue };
            let shape = &self.model.nodes[id].shape;
            let (name, values) = &self.trained[&root];
            if let Entry::Vacant(entry) = laid.entry(root) {
                if !indices.iter().copied().sorted().eq(0..values.values.len() as u32) {
                    return Err(self.untrainable(root, id));
                }
                let lead = shape.iter().position(|&size| size > 1).unwrap_or(0);
                let rows = shape.get(lead).copied().unwrap_or(1);
                let view = tape.laid_out(packed_axes(rows, &[indices.len() / rows]), Scale::Calibrated(LEAST_WEIGHT));
                let view = view.with([(1, 0)].into_iter().chain(view.axes.clone()));
                let offsets = view.offsets();
                let places = inverse(&indices).into_iter().map(|at| offsets[at as usize]).collect_vec();
                tape.preset(view.tensor, &places, &values.values);
                tape.program.parameters.push(Parameter {
                    name: format!("{}{name}", self.prefix),
                    shape: values.shape.clone(),
                    places: IndexMap::factor(&places),
                    tensor: view.tensor,
                    fraction: 0,
                    start: Vec::new(),
                    target: None,
                    target_words: None,
                });
                entry.insert((view, places));
            }
            let (view, places) = &laid[&root];
            let block = Block::find(&indices.iter().map(|&index| places[index as usize]).collect_vec(), shape);
            weights.insert(
                id,
                block.and_then(|block| block.as_view(view, shape)).ok_or_else(|| self.untrainable(root, id))?,
            );
        }
        Ok((weights, first..tape.program.parameters.len()))
    }
}
