//! Data sets, and samples of an environment, from files.

use crate::data::{self, Columns, Frames, Scaling, Teacher};
use hwgen_compiler::ir::model::{Model, Signature};
use hwgen_compiler::ir::tensor::{Tensor, top_class};
use hwgen_compiler::training::program::{Loss, Sample, Spaces};
use hwgen_compiler::{Error, Result};
use itertools::Itertools;
use std::path::Path;

/// For a file that has no rewards.
const ASSUMED_REWARD: f64 = 16.0;

fn finite(path: &Path, values: &[f64]) -> Result<()> {
    match values.iter().find(|value| !value.is_finite()) {
        Some(value) => {
            Err(Error::bad_data(format!("{} holds {value}", path.display()), "remove or replace those samples"))
        }
        None => Ok(()),
    }
}

/// Where a file has what an output should give: under the output's name, or for the first as `labels` or `targets`.
fn answers_key<'a>(keys: &[String], (index, output): (usize, &'a Signature), loss: Loss) -> Option<&'a str> {
    let usual =
        [("targets", loss == Loss::Mse), ("labels", true)].into_iter().filter(|&(_, suits)| suits && index == 0);
    usual.map(|(key, _)| key).chain([&output.name[..]]).find(|wanted| keys.iter().any(|key| key == wanted))
}

pub fn has_answers(file: data::Inputs, outputs: &[Signature]) -> Result<bool> {
    let keys = file.keys()?;
    Ok(outputs.iter().enumerate().all(|output| answers_key(&keys, output, Loss::Mse).is_some()))
}

/// Whether an output's own array has one number for each sample, where the output has several.
fn names_classes(file: data::Inputs, output: &Signature) -> Result<bool> {
    let shape = file.shape_of(&output.name)?.unwrap_or_default();
    Ok(output.elements() > 1 && shape.iter().skip(1).product::<usize>() == 1)
}

/// The loss that suits each output: cross-entropy where the file has classes, and squared error where it has only targets.
pub fn natural_losses(file: data::Inputs, outputs: &[Signature]) -> Result<Vec<Loss>> {
    let keys = file.keys()?;
    let each = outputs.iter().enumerate().map(|output| {
        let has_classes = match [Loss::CrossEntropy, Loss::Mse].map(|loss| answers_key(&keys, output, loss)) {
            [Some("labels"), _] | [_, None] => true,
            [_, Some("targets")] => false,
            _ => names_classes(file, output.1)?,
        };
        Ok(if has_classes { Loss::CrossEntropy } else { Loss::Mse })
    });
    each.collect()
}

/// What one output should give for each of so many frames. For squared error, classes stand for one-hot targets.
fn answers(
    file: data::Inputs,
    (index, output): (usize, &Signature),
    loss: Loss,
    frames: usize,
) -> Result<Vec<Vec<f64>>> {
    let path = file.path;
    let keys = file.keys()?;
    let Some(key) = answers_key(&keys, (index, output), loss) else {
        let cure = match index {
            0 => {
                "give `labels` for cross-entropy or `targets` for --loss mse: as keys beside `inputs` in a .npz file, or as columns of a CSV file, which --label-column or --target-columns can name"
            }
            _ => "give a .npz file with an array under each output's name: a class for each sample, or its targets",
        };
        let cause =
            format!("{} holds nothing to learn from for {:?}: its keys are {keys:?}", path.display(), output.name);
        return Err(Error::bad_data(cause, cure));
    };
    if loss == Loss::CrossEntropy || key == "labels" || key != "targets" && names_classes(file, output)? {
        let spelt = |label: usize| match loss {
            Loss::Mse if output.elements() > 1 => {
                (0..output.elements()).map(|class| f64::from(class == label)).collect()
            }
            _ => vec![label as f64],
        };
        return Ok(data::labels::read_under(path, &file.scaling.columns, key, frames, output)?
            .into_iter()
            .map(spelt)
            .collect());
    }
    let Columns { label, targets, .. } = file.scaling.columns.clone();
    let plain = Scaling { columns: Columns { label, targets, ..Columns::default() }, ..Scaling::default() };
    let targets = plain.of(path).read(&[Signature { name: key.into(), ..output.clone() }])?;
    if targets.len() != frames {
        let cause = format!("{} holds {frames} inputs and {} targets", path.display(), targets.len());
        return Err(Error::bad_data(cause, "give one target for each input"));
    }
    Ok(targets.into_iter().flatten().collect())
}

/// Joins each frame's inputs, and what each of its outputs should give.
fn joined(path: &Path, frames: Frames, answers: &[Vec<Vec<f64>>]) -> Result<Vec<Sample>> {
    let samples = frames.into_iter().enumerate().map(|(index, frame)| {
        let sample = Sample {
            input: Itertools::concat(frame.into_iter()),
            wanted: answers.iter().flat_map(|own| own[index].clone()).collect(),
        };
        finite(path, &sample.input).and(finite(path, &sample.wanted)).map(|()| sample)
    });
    samples.collect()
}

/// For a model with these inputs and outputs, and a loss for each output.
pub fn read(file: data::Inputs, [inputs, outputs]: &[Vec<Signature>; 2], losses: &[Loss]) -> Result<Vec<Sample>> {
    let frames = file.read(inputs)?;
    let each = outputs.iter().enumerate().zip(losses).map(|(output, &loss)| answers(file, output, loss, frames.len()));
    let answers: Vec<_> = each.try_collect()?;
    joined(file.path, frames, &answers)
}

/// Inputs with a teacher's answers for squared error, or with its classes for cross-entropy.
pub fn taught(file: data::Inputs, inputs: &[Signature], teacher: &Teacher, losses: &[Loss]) -> Result<Vec<Sample>> {
    let frames = file.read(inputs)?;
    frames.iter().flatten().try_for_each(|input| finite(file.path, input))?;
    // A class does not depend on whether the teacher ends in a Softmax.
    let given = if losses.contains(&Loss::Mse) { teacher.answers(&frames)? } else { teacher.ask(&frames)? };
    let answers = losses.iter().enumerate().map(|(output, loss)| {
        let each = given.iter().map(|frame| match loss {
            Loss::Mse => frame[output].clone(),
            Loss::CrossEntropy => vec![top_class(&frame[output]) as f64],
        });
        each.collect()
    });
    joined(file.path, frames, &answers.collect_vec())
}

/// From `states`, `actions` and `rewards`. Only the states must be there.
pub fn spaces(path: &Path, actor: &Model, largest_reward: Option<f64>) -> Result<Spaces> {
    let arrays = data::read_all(path)?;
    let [state, action] = [&actor.inputs[0].0, &actor.outputs[0].0];
    let rows = |names: &[&str], size: usize| {
        let fits = |array: &Tensor| !array.values.is_empty() && array.shape.iter().skip(1).product::<usize>() == size;
        let (_, array) = names.iter().find_map(|name| arrays.iter().find(|(key, array)| key == name && fits(array)))?;
        Some(array.values.chunks(size).map(<[f64]>::to_vec).collect_vec())
    };
    let states =
        rows(&["states", "state", &state.name, "observations", "inputs", ""], state.elements()).ok_or_else(|| {
            let shapes = arrays.iter().map(|(key, array)| format!("{key:?} {:?}", array.shape)).join(", ");
            let cause =
                format!("the actor takes states of size {}, and {} holds {shapes}", state.elements(), path.display());
            Error::bad_data(cause, "give a .npz file with `states`, `actions` and `rewards`, one row for each step")
        })?;
    let actions = rows(&["actions", "action", &action.name], action.elements()).unwrap_or_else(|| {
        log::info!("{} has no actions, so their range is what the actor gives for extreme states", path.display());
        let extreme = states
            .iter()
            .take(64)
            .flat_map(|state| [1e4, -1e4].map(|far| state.iter().map(|value| value * far).collect_vec()));
        extreme
            .map(|state| actor.run(&[&state]).remove(0))
            .flat_map(|action| [action.iter().map(|value| -value).collect(), action])
            .collect()
    });
    let rewards = rows(&["rewards", "reward"], 1).map(|rewards| rewards.concat());
    if largest_reward.is_none() && rewards.is_none() {
        log::info!(
            "{} has no rewards, so they are taken to reach {ASSUMED_REWARD}; set that with --reward-range",
            path.display()
        );
    }
    let rewards = largest_reward.map(|reward| vec![reward]).or(rewards).unwrap_or(vec![ASSUMED_REWARD]);
    finite(path, &[states.concat(), actions.concat(), rewards.clone()].concat())?;
    let range =
        |at: usize| actions.iter().fold([f64::MAX, f64::MIN], |[low, high], row| [low.min(row[at]), high.max(row[at])]);
    Ok(Spaces {
        actions: (0..action.elements()).map(range).collect(),
        states,
        largest_reward: rewards.iter().fold(0.0, |most, reward| reward.abs().max(most)),
    })
}
