//! Users' data files, checked against the model's inputs and outputs.

mod array;
mod csv;
mod file;
mod fitting;
mod idx;
mod images;
mod labels;
mod listing;
mod numpy;
mod published;
mod reader;
pub mod samples;
mod saturation;
mod scaling;
pub mod stimulus;
mod teacher;
mod writer;

pub use csv::Columns;
pub use fitting::{Fitting, Interpolation, Size};
pub use labels::read_labels;
pub use published::test_set;
pub use reader::{Reader, check_frames};
pub use scaling::Scaling;
pub use teacher::Teacher;
pub use writer::{Writer, to_npz};

use csv::Wanted;
use hwgen_compiler::ir::host::Host;
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::ir::tensor::Tensor;
use hwgen_compiler::{Context, Error, Result};
use images::Images;
use itertools::Itertools;
use saturation::warn_of_saturation;
use std::path::Path;

/// Each tensor's values, in the model's own layout.
pub type Frame = Vec<Vec<f64>>;
pub type Frames = Vec<Frame>;

/// A file of inputs, and the preprocessing that it needs.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub path: &'a Path,
    pub scaling: &'a Scaling,
}

impl<'a> Inputs<'a> {
    pub fn read(self, signatures: &[Signature]) -> Result<Frames> {
        Reader::open(self.path, signatures, self.scaling)?.read_all()
    }

    /// Warns if they do not suit the design.
    pub fn open_for(self, host: &'a Host) -> Result<Reader<'a>> {
        let reader = Reader::open(self.path, &host.inputs, self.scaling)?;
        warn_of_saturation(&reader, host).map(|()| reader)
    }

    /// Those of the `given` file, or else of the column that was named in this one.
    pub fn labels(self, given: Option<&Path>, frames: usize, output: &Signature) -> Result<Option<Vec<usize>>> {
        let columns = &self.scaling.columns;
        let path = given.or(columns.label.as_ref().map(|_| self.path));
        path.map(|path| labels::read(path, columns, frames, output)).transpose()
    }

    /// The headers of a table's inputs, in the order of the model's `tensors`.
    pub fn headers(self, tensors: impl FnOnce() -> Result<Vec<Signature>>) -> Result<Vec<String>> {
        let Some(text) = file::table(self.path)? else { return Ok(Vec::new()) };
        csv::headers(&text, &self.scaling.columns, &tensors()?).within(|| self.path.display())
    }

    fn shape_of(self, key: &str) -> Result<Option<Vec<usize>>> {
        let arrays = file::open(self.path, &self.scaling.columns, Wanted::Answers)?;
        Ok(arrays.into_iter().find(|(own, _)| own == key).map(|(_, array)| array.shape))
    }

    /// The names of its arrays. That of a `.npy` file is empty, and a table with labels or targets lists only those.
    fn keys(self) -> Result<Vec<String>> {
        Ok(match Images::open(self.path)? {
            Some(images) => ["inputs".into()].into_iter().chain(images.labels.map(|_| "labels".into())).collect(),
            None => {
                file::open(self.path, &self.scaling.columns, Wanted::Answers)?.into_iter().map(|(key, _)| key).collect()
            }
        })
    }
}

impl Scaling {
    pub fn of<'a>(&'a self, path: &'a Path) -> Inputs<'a> {
        Inputs { path, scaling: self }
    }
}

/// Axes of size 1 do not tell one shape from another.
fn significant(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&size| size != 1).collect()
}

/// Frames that need no preprocessing.
pub fn read(path: &Path, signatures: &[Signature]) -> Result<Frames> {
    Scaling::default().of(path).read(signatures)
}

/// The outputs that so many frames of inputs should give.
pub fn read_expected(path: &Path, signatures: &[Signature], inputs: usize) -> Result<Frames> {
    let expected = read(path, signatures)?;
    if expected.len() != inputs {
        let cause = format!("--expected holds {} frames, and --inputs {inputs}", expected.len());
        return Err(Error::bad_data(cause, "give the outputs of the same frames"));
    }
    Ok(expected)
}

/// Every array of a file, whole, with its key.
pub fn read_all(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let whole = |(key, array): (String, array::Array)| {
        Ok((key, array.whole().map_err(|error| Error::io("read", path, error))?))
    };
    file::open(path, &Columns::default(), Wanted::All)?.into_iter().map(whole).collect()
}

/// The one array of a file, whatever its shape.
pub fn read_array(path: &Path) -> Result<Tensor> {
    let refused =
        |cause: &str| Error::bad_data(format!("{} {cause}", path.display()), "give one array of finite numbers");
    let (_, array) =
        read_all(path)?.into_iter().exactly_one().map_err(|_| refused("does not hold exactly one array"))?;
    if array.values.is_empty() || !array.values.iter().all(|value| value.is_finite()) {
        return Err(refused("is empty, or holds NaN or infinity"));
    }
    Ok(array)
}

/// Refuses a name that cannot hold these tensors, before the work of computing them.
pub fn check_destination(path: &Path, signatures: &[Signature]) -> Result<()> {
    if !is_archive(path) && path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("npy")) {
        return Err(Error::bad_data(
            format!("outputs are NumPy files, which {} is not", path.display()),
            "give a name that ends in .npy or .npz",
        ));
    }
    if signatures.len() > 1 && !is_archive(path) {
        return Err(Error::bad_data(
            format!("the model has {} outputs, which {} cannot hold", signatures.len(), path.display()),
            "give a name that ends in .npz",
        ));
    }
    Ok(())
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
}

pub fn write(path: &Path, signatures: &[Signature], frames: &Frames) -> Result<()> {
    let mut writer = Writer::new(path, signatures, frames.len())?;
    writer.push(frames)?;
    writer.finish()
}
