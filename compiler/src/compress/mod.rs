//! Prunes and quantizes a float model, from ONNX to ONNX.
//!
//! The result is compiled like any quantized model, so what is exported is what is built.

mod activations;
mod blame;
mod choices;
mod columns;
mod costs;
mod curves;
mod deviation;
mod distill;
mod masks;
mod measure;
mod moments;
mod network;
mod points;
mod prune;
mod refit;
mod render;
mod request;
mod sensitivity;
mod softmax;
mod statistics;
mod summary;
mod surgeon;
mod weights;
mod widths;

pub use deviation::output_error;
pub use distill::{Lesson, are_probabilities};
pub use request::{BITS, LayerRequest, Pruning, Request};
pub use summary::{Accuracy, Distillation, ExcessError, LayerSummary, Summary, TensorSummary};

use crate::ir::model::Op;
use crate::onnx::proto::ModelProto;
use crate::{Error, Result, onnx};
use choices::Choices;
use deviation::{ErrorMeasure, Frame};
use itertools::Itertools;
use measure::{Instance, LayerByLayer};
use network::Network;
use render::{Purpose, Settings, render};
use request::Engine;
use statistics::Statistics;
use std::collections::HashSet;
use widths::Trial;

/// An error of more than so many times the limit gets a warning.
const FAR_PAST: f64 = 3.0;

pub struct Compressed {
    pub model: ModelProto,
    /// The same weights at 16 bits throughout, if some width was chosen.
    pub widest: Option<ModelProto>,
    pub summary: Summary,
}

/// The layers and the quantized tensors, in the model's order.
pub fn names(source: &ModelProto) -> Result<[Vec<String>; 2]> {
    let spelled = onnx::spell_out(source)?;
    let source = onnx::open_loops(&spelled)?;
    let network = Network::of(&source, &|_| true, Engine::Other)?;
    Ok([
        network.layers.into_iter().map(|layer| layer.name).collect(),
        network.points.into_iter().map(|point| point.name).collect(),
    ])
}

/// Each frame holds every input of the model. `labels` has one class for each frame.
pub fn compress(
    source: &ModelProto,
    frames: &[Frame],
    labels: Option<&[usize]>,
    request: &Request,
) -> Result<Compressed> {
    compress_and_distill(source, frames, labels, request, None)
}

/// The same, and then fine-tuned if there is a lesson.
pub fn compress_and_distill(
    source: &ModelProto,
    frames: &[Frame],
    labels: Option<&[usize]>,
    request: &Request,
    lesson: Option<&Lesson>,
) -> Result<Compressed> {
    let spelled = onnx::spell_out(source)?;
    let has_tables = request.engine() == Engine::SystolicWithTables;
    let softmaxes = if has_tables { softmax::spell(&spelled)? } else { softmax::Spelled::none(&spelled) };
    let source = onnx::open_loops(&softmaxes.model)?;
    let mut network =
        Network::of(&source, &|name| request.is_writable || request.tensors.contains_key(name), request.engine())?;
    Error::check_names(
        "layer with weights",
        request.layers.keys(),
        &network.layers.iter().map(|layer| &layer.name).collect::<Vec<_>>(),
    )?;
    Error::check_names(
        "quantized tensor",
        request.tensors.keys(),
        &network.points.iter().map(|point| &point.name).collect_vec(),
    )?;
    let wide = softmaxes.wide.iter().map(|name| (name.clone(), *BITS.end()));
    let request = &Request { tensors: wide.chain(request.tensors.clone()).collect(), ..request.clone() };
    let (fitting, held_out) = measure::split(frames, network.model.macs());
    let both = [&held_out[..], &fitting].concat();
    network.mask_bounds = masks::bounds(&network, &softmaxes.scores, &both);
    check_frames(&network, frames)?;
    network.model.convolve_in_float32();
    let wanted = measure::outputs(&network.model, &held_out);
    let float_accuracy = labels.map(|labels| (labels, measure::accuracy(&network.model, frames, labels)));
    // The layers hold the weights from here on.
    network.model.forget_constants(|_| false);

    let mut float = Instance::float(&network)?;
    let mut unpruned = None;
    if prune::prune(&mut network, request, &float, &fitting)? {
        unpruned = Some(std::mem::replace(&mut float, Instance::float(&network)?));
    }
    let axes = columns::candidates(&network);
    let mut statistics = Statistics::gather(&float, &fitting, &axes)?;
    let after_pruning = if unpruned.is_some() { float.outputs(&held_out) } else { wanted.clone() };
    let of_float = [&after_pruning[..], &std::mem::take(&mut statistics.outputs)].concat();
    let of_unpruned = unpruned.as_ref().map(|own| [wanted.clone(), own.outputs(&fitting)].concat());
    let measure = ErrorMeasure::new(of_unpruned.as_ref().unwrap_or(&of_float), &network.model.signatures()[1]);
    let after_reset = columns::after_reset(&float, request, &axes, fitting[0]);
    if columns::assign(&mut network, request, &axes, &statistics, &after_reset, measure.has_columns()) {
        drop(float);
        float = Instance::float(&network)?;
        statistics = Statistics::gather(&float, &fitting, &[])?;
    }
    let choices = Choices::new(&network, statistics);
    let trial = Trial { frames: &both, wanted: &of_float, held_out: held_out.len(), measure: &measure };
    let (widths, searched) = widths::choose(&choices, request, &float, trial)?;
    let mut settings = choices.settings(&widths);
    let distilled = lesson.map(|lesson| distill::distill(&choices, &settings, lesson, &held_out)).transpose()?;
    if let Some((steps, _)) = &distilled {
        settings.weights = steps.iter().map(Some).collect();
    }
    let quantized = Instance::new(&network, &settings)?;

    let original = unpruned.as_ref().unwrap_or(&float);
    let LayerByLayer { errors, saturations, outputs } =
        measure::layer_by_layer(original, &quantized, &settings, &held_out);
    let error = measure.error(&outputs, &wanted);
    let pruning_error = measure.error(&after_pruning, &wanted);
    let undistilled = if lesson.is_some() { choices.outputs(&widths, &held_out)? } else { outputs };
    let quantization_error = measure.error(&undistilled, &after_pruning);
    let accuracy = float_accuracy.map(|(labels, original)| {
        let of = |model| measure::accuracy(model, frames, labels);
        Accuracy {
            float: original,
            pruned: if unpruned.is_some() { of(&float.model) } else { original },
            quantized: of(&quantized.model),
        }
    });
    drop(quantized);
    let mut excess_error = None;
    if error > FAR_PAST * request.max_error {
        let from_pruning = pruning_error > quantization_error;
        let (layer, share) = if from_pruning {
            let products = original.layers.iter().map(|(product, _)| *product).collect_vec();
            (
                blame::steepest_rise(&original.model, &products, &errors)
                    .map(|layer| network.layers[layer].name.clone()),
                None,
            )
        } else {
            let few = measure::few(&held_out, network.model.macs());
            let error = |own: &[Frame]| measure.error(own, &after_pruning[..few.len()]);
            blame::worst_quantized(&network, &choices, &widths, few, error)?.unzip()
        };
        excess_error = Some(ExcessError { max_error: request.max_error, from_pruning, layer, share });
    }
    drop((float, unpruned));
    let point_bits = &widths[network.layers.len()..];
    let layers = network.layers.iter().enumerate().map(|(index, layer)| LayerSummary {
        name: layer.name.clone(),
        weights: layer.weights.len(),
        zeros: settings.weights[index]
            .map_or(0, |weights| weights.codes(layer).iter().filter(|&&code| code == 0.0).count()),
        weight_bits: widths[index].unwrap_or(*BITS.end()),
        activation_bits: layer.point.and_then(|point| point_bits[point]),
        saturation: layer.point.map_or(0.0, |point| saturations[point]),
        error: errors[index],
    });
    let read: HashSet<usize> = network.layers.iter().filter_map(|layer| layer.point).collect();
    let unread = network.points.iter().enumerate().filter(|(index, _)| !read.contains(index));
    let tensors = unread.filter_map(|(index, point)| {
        Some(TensorSummary { name: point.name.clone(), bits: point_bits[index]?, saturation: saturations[index] })
    });
    let summary = Summary {
        frames: frames.len(),
        held_out_frames: held_out.len(),
        error,
        pruning_error,
        quantization_error,
        excess_error,
        distillation: distilled.as_ref().map(|(_, summary)| summary.clone()),
        accuracy,
        layers: layers.collect(),
        tensors: tensors.collect(),
    };
    let export = |settings: &Settings| onnx::close_loops(render(&network, settings, Purpose::Export).model);
    let widest = searched.then(|| export(&choices.settings(&vec![Some(*BITS.end()); widths.len()])));
    let model = export(&settings);
    if onnx::import(&model)?.signatures() != network.model.signatures() {
        return Err(Error::internal("quantizing changed the model's inputs or outputs"));
    }
    Ok(Compressed { model, widest, summary })
}

/// With every width at 8 bits, and nothing measured or tuned: enough to see whether the model can be built.
pub fn quantize_roughly(source: &ModelProto, frames: &[Frame]) -> Result<ModelProto> {
    let spelled = onnx::spell_out(source)?;
    let source = onnx::open_loops(&spelled)?;
    let mut network = Network::of(&source, &|_| false, Engine::SystolicWithTables)?;
    let frames = frames.iter().collect_vec();
    network.mask_bounds = masks::bounds(&network, &[], &frames);
    network.model.forget_constants(|_| false);
    let choices = Choices::new(&network, Statistics::gather(&Instance::float(&network)?, &frames, &[])?);
    let settings = choices.settings(&vec![Some(u8::BITS); network.layers.len() + network.points.len()]);
    Ok(onnx::close_loops(render(&network, &settings, Purpose::Export).model))
}

/// Only a mask may hold minus infinity.
fn check_frames(network: &Network, frames: &[Frame]) -> Result<()> {
    const CURE: &str = "give a hundred or more frames of real data, preprocessed as for training";
    let nodes = &network.model.nodes;
    // A table keeps all its rows, whichever the data picks. One sentence's tokens are all of one type.
    let lookups = nodes.iter().filter(|node| matches!(node.op, Op::Lookup));
    let indices = lookups
        .filter_map(|node| std::iter::successors(Some(node.inputs[0]), |&id| nodes[id].inputs.first().copied()).last());
    let indices: HashSet<usize> = indices.filter(|&id| !nodes[id].dtype.is_float()).collect();
    for (index, (input, id)) in network.model.inputs.iter().enumerate() {
        let mut values = frames.iter().flat_map(|frame| &frame[index]);
        let is_usable = |value: f64| {
            value.abs() <= f64::from(f32::MAX) || value < 0.0 && network.mask_bounds.contains_key(&input.name)
        };
        if let Some(value) = values.clone().find(|&&value| !is_usable(value)) {
            return Err(Error::bad_data(
                format!("the calibration data of {:?} holds {value}", input.name),
                "remove or replace those frames",
            ));
        }
        if let Some(first) = values.next().filter(|first| !indices.contains(id) && values.all(|value| value == *first))
        {
            return Err(Error::bad_data(
                format!("the calibration data of {:?} is constant: every value is {first}", input.name),
                CURE,
            ));
        }
    }
    if frames.iter().all(|frame| *frame == frames[0]) {
        return Err(Error::bad_data(
            "the calibration data is constant: it holds only one frame, or copies of it",
            CURE,
        ));
    }
    Ok(())
}
