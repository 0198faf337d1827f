//! A model whose answers stand in for labels.

use super::{Frame, Frames, significant};
use crate::progress::with_spinner;
use hwgen_compiler::compress::are_probabilities;
use hwgen_compiler::cut::{Cut, split};
use hwgen_compiler::door::ModelFile;
use hwgen_compiler::ir::model::{Model, Signature};
use hwgen_compiler::ir::tensor::top_class;
use hwgen_compiler::{Context, Error, Result, onnx};
use itertools::Itertools;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

/// So many frames show whether the student gives probabilities.
const PROBED_FRAMES: usize = 8;

pub struct Teacher {
    path: PathBuf,
    model: Model,
    /// If it is not the teacher itself.
    student: Option<Model>,
}

fn run(model: &Model, frames: &[Frame]) -> Frames {
    frames.par_iter().map(|frame| model.run(&frame.iter().map(Vec::as_slice).collect_vec())).collect()
}

impl Teacher {
    /// The float form of the model that is to learn.
    pub fn own(path: &Path, model: Model) -> Self {
        Self { path: path.into(), model, student: None }
    }

    /// Inputs and outputs are matched by their order.
    pub fn open(path: &Path, student: Model) -> Result<Self> {
        let model = split(ModelFile::read(path)?, &Cut::default())
            .and_then(|parts| onnx::import(&parts.design))
            .within(|| path.display())?;
        let shapes = |tensors: &[Signature]| tensors.iter().map(|tensor| significant(&tensor.shape)).collect_vec();
        for (side, own, wanted) in itertools::izip!(["inputs", "outputs"], model.signatures(), student.signatures()) {
            if shapes(&own) != shapes(&wanted) {
                let cause = format!(
                    "the teacher {} has {side} of shapes {:?}, and the model {:?}",
                    path.display(),
                    shapes(&own),
                    shapes(&wanted)
                );
                return Err(Error::bad_setting(
                    cause,
                    "give a teacher with the model's inputs and outputs, in its order",
                ));
            }
        }
        Ok(Self { path: path.into(), model, student: Some(student) })
    }

    /// Its outputs as they are.
    pub(super) fn ask(&self, frames: &[Frame]) -> Result<Frames> {
        let inputs = self.model.signatures()[0].clone();
        super::check_frames(frames, &inputs).within(|| format!("the teacher {}", self.path.display()))?;
        let answers = with_spinner("Asking the teacher", || run(&self.model, frames));
        match answers.iter().position(|frame| !frame.iter().flatten().all(|value| value.is_finite())) {
            Some(frame) => Err(Error::bad_data(
                format!("{} gives NaN or infinity for frame {frame}", self.path.display()),
                "check that the data is preprocessed as it was for training",
            )),
            None => Ok(answers),
        }
    }

    /// Where the student ends in a Softmax and the teacher does not, they get one.
    pub fn answers(&self, frames: &[Frame]) -> Result<Frames> {
        let mut answers = self.ask(frames)?;
        let Some(student) = &self.student else { return Ok(answers) };
        let probed = run(student, &frames[..frames.len().min(PROBED_FRAMES)]);
        for (output, (signature, _)) in student.outputs.iter().enumerate() {
            match [&answers, &probed].map(|frames| are_probabilities(frames, output, signature)) {
                [false, true] => {
                    let classes = significant(&signature.shape).pop().unwrap_or(1);
                    answers.iter_mut().flat_map(|frame| frame[output].chunks_mut(classes)).for_each(softmax);
                }
                [true, false] => {
                    let cause = format!(
                        "the teacher {} gives probabilities, and the model's output {:?} does not",
                        self.path.display(),
                        signature.name
                    );
                    return Err(Error::bad_setting(
                        cause,
                        "export the teacher without its Softmax, or the model with one",
                    ));
                }
                _ => {}
            }
        }
        Ok(answers)
    }
}

fn softmax(scores: &mut [f64]) {
    let largest = scores[top_class(scores)];
    scores.iter_mut().for_each(|score| *score = libm::exp(*score - largest));
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}
