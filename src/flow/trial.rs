//! Tries whether a model can be built, without the user's data.

use hwgen_compiler::compress::quantize_roughly;
use hwgen_compiler::cut::{self, Advice, Cut};
use hwgen_compiler::door::ModelFile;
use hwgen_compiler::ir::host::Host;
use hwgen_compiler::ir::integer::Graph;
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::onnx::{self, proto::ModelProto};
use hwgen_compiler::{Code, Error, Result, lower};
use itertools::Itertools;
use std::path::Path;

const TRIAL_FRAMES: usize = 2;

/// At 8 bits, on seeded frames.
pub fn quantize_on_trial(source: &ModelProto, inputs: &[Signature]) -> Result<(Graph, Host)> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut frame = || {
        inputs
            .iter()
            .map(|input| {
                (0..input.elements())
                    .map(|_| if input.dtype.is_float() { random.f64() } else { random.u8(..2).into() })
                    .collect()
            })
            .collect()
    };
    let frames = (0..TRIAL_FRAMES).map(|_| frame()).collect_vec();
    lower::lower(&onnx::import(&quantize_roughly(source, &frames)?)?)
}

fn lowers(source: &ModelProto) -> Result<()> {
    let model = onnx::import(source)?;
    match lower::lower(&model) {
        Err(error) if error.code == Code::NotQuantized => quantize_on_trial(source, &model.signatures()[0]).map(drop),
        lowered => lowered.map(drop),
    }
}

/// The refusal of a node, with the cut that leaves it to the host as its first cure, if one works.
pub fn with_advice(refusal: Error, model: &Path, given: &Cut) -> Error {
    let file = (refusal.code == Code::Unsupported && refusal.node.is_some()).then(|| ModelFile::read(model).ok());
    let Some(Advice { cut, shapeless }) = file.flatten().and_then(|file| cut::advise(&file, given, &lowers)) else {
        return refusal;
    };
    let quoted = |word: String| shlex::try_quote(&word).map_or_else(|_| word.clone(), Into::into);
    let flags = Cut { shapes: Default::default(), ..cut }.words().into_iter().map(quoted).join(" ");
    let instead = if given.is_whole() { "" } else { " in place of this cut" };
    let sizes = shapeless.iter().map(|name| format!(", and the sizes of {name:?} with --shape")).join("");
    Error { cure: format!("to leave that to the host, give `{flags}`{instead}{sizes}; or {}", refusal.cure), ..refusal }
}
