use crate::data;
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::ir::tensor::DataType;
use hwgen_compiler::training::program::{self, Loss};
use hwgen_compiler::{Error, Result};

/// One value of the batch axis: each tensor's values in row-major order, in the model's own layout and units.
pub type Frame = Vec<Vec<f64>>;

/// An input or output of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tensor {
    /// As in the ONNX file.
    pub name: String,
    /// Without the batch axis.
    pub shape: Vec<usize>,
}

impl Tensor {
    pub(super) fn all(signatures: &[Signature]) -> Vec<Self> {
        signatures.iter().map(|own| Self { name: own.name.clone(), shape: own.shape.clone() }).collect()
    }
}

/// An input to learn from, with what it should give. Several inputs or outputs follow each other in the model's order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Sample {
    /// With the class of its only output, for cross-entropy.
    Labelled(Vec<f64>, usize),
    /// With its outputs, for squared error.
    Targeted(Vec<f64>, Vec<f64>),
}

impl Sample {
    pub(super) fn loss(&self) -> Loss {
        if matches!(self, Self::Labelled(..)) { Loss::CrossEntropy } else { Loss::Mse }
    }

    /// Refuses those that do not suit the model's inputs and outputs, or their losses.
    pub(super) fn checked(
        samples: &[Self],
        [inputs, outputs]: &[Vec<Signature>; 2],
        losses: &[Loss],
    ) -> Result<Vec<program::Sample>> {
        let [taken, given] = [inputs, outputs].map(|tensors| tensors.iter().map(Signature::elements).sum::<usize>());
        let (frames, answers): (Vec<_>, Vec<_>) = samples
            .iter()
            .map(|sample| match sample {
                Self::Labelled(input, class) => {
                    (vec![input.clone()], (outputs.len() == 1 && *class < given).then(|| vec![*class as f64]))
                }
                Self::Targeted(input, wanted) => (vec![input.clone()], (wanted.len() == given).then(|| wanted.clone())),
            })
            .unzip();
        let joined = [Signature { name: "inputs".into(), dtype: DataType::F32, shape: vec![taken] }];
        data::check_frames(&frames, if inputs.len() == 1 { inputs } else { &joined })?;
        let each = frames.into_iter().flatten().zip(answers).zip(samples).enumerate();
        let checked = each.map(|(index, ((input, wanted), sample))| {
            let suits = |wanted: &Vec<f64>| {
                losses.iter().all(|&loss| loss == sample.loss())
                    && input.iter().chain(wanted).all(|value| value.is_finite())
            };
            let wanted = wanted.filter(suits).ok_or_else(|| {
                let cure = format!("give finite samples of one kind, for a model with {given} outputs");
                Error::bad_data(format!("sample {index} does not suit the model"), cure)
            })?;
            Ok(program::Sample { input, wanted })
        });
        checked.collect()
    }
}
