//! The class of each frame.

use super::csv::{Columns, Wanted};
use super::file;
use super::images::Images;
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::ir::tensor::{Tensor, top_class};
use hwgen_compiler::{Context, Error, Result};
use std::path::Path;

const FORMS: &str =
    "give indices from 0 into the model's first output, one-hot rows, or a folder of images for each class";

/// From indices, one-hot rows, or the folders in which images lie.
pub fn read_labels(path: &Path, frames: usize, output: &Signature) -> Result<Vec<usize>> {
    read(path, &Columns::default(), frames, output)
}

pub fn read(path: &Path, columns: &Columns, frames: usize, output: &Signature) -> Result<Vec<usize>> {
    read_under(path, columns, "labels", frames, output)
}

pub fn read_under(path: &Path, columns: &Columns, key: &str, frames: usize, output: &Signature) -> Result<Vec<usize>> {
    let outputs = output.elements();
    let array = match Images::open(path)? {
        Some(images) => images
            .labels
            .map(|labels| Tensor::new(&[labels.len()], labels.into_iter().map(|label| label as f64).collect())),
        None => {
            let arrays = file::open(path, columns, Wanted::Answers)?;
            let found = arrays.iter().find(|(name, _)| name == key || arrays.len() == 1).map(|(_, array)| array);
            // With a class missing, the later ones would take its number.
            if let Some(names) = found.and_then(|array| array.named_classes).filter(|&names| names != outputs.max(2)) {
                let cause = format!(
                    "{}: its labels name {names} classes, and the model has {}",
                    path.display(),
                    outputs.max(2)
                );
                return Err(Error::bad_data(cause, "give every class at least once, or each by its number from 0"));
            }
            found.map(|array| array.whole()).transpose().map_err(|error| Error::io("read", path, error))?
        }
    };
    let labels =
        array.ok_or_else(|| "it holds no labels".to_owned()).and_then(|array| classes(&array, frames, outputs));
    labels.map_err(|cause| Error::bad_data(cause, FORMS)).within(|| path.display())
}

/// A model with one output gives the class itself, so any index will do.
fn classes(
    Tensor { shape, values }: &Tensor,
    frames: usize,
    outputs: usize,
) -> std::result::Result<Vec<usize>, String> {
    let width = if values.len() == frames { 1 } else { shape.last().copied().unwrap_or(1) };
    if width.checked_mul(frames) != Some(values.len()) || width != 1 && width != outputs && outputs > 1 || width == 0 {
        return Err(format!(
            "labels of shape {shape:?} are not one of the model's {outputs} classes for each of {frames} frames"
        ));
    }
    let class = |(frame, row): (usize, &[f64])| match row {
        [index] if index.fract() == 0.0 && *index >= 0.0 && (*index < outputs as f64 || outputs == 1) => {
            Ok(*index as usize)
        }
        [index] => Err(format!("the label of frame {frame} is {index}, which is no class of the model")),
        _ if row.iter().filter(|&&score| score < row[top_class(row)]).count() == width - 1 => Ok(top_class(row)),
        _ => Err(format!("the labels of frame {frame} mark no single class")),
    };
    values.chunks(width).enumerate().map(class).collect()
}
