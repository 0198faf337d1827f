//! A model as the user gave it, and as hwgen quantized it.

use crate::data::{self, Frame, Inputs};
use crate::format::config::Config;
use crate::format::files::{CALIBRATION, COLUMNS, FLOAT, Files, HOST_PARTS, SOURCE, TFLITE};
use crate::format::report::HostModel;
use hwgen_compiler::compress::{Compressed, Lesson, Request, compress_and_distill};
use hwgen_compiler::cut::{Cut, Part, Parts, split};
use hwgen_compiler::door::ModelFile;
use hwgen_compiler::ir::model::{Model, States};
use hwgen_compiler::onnx::proto::Message;
use hwgen_compiler::onnx::{self, proto::ModelProto};
use hwgen_compiler::{Context, Result, lower};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const KEPT_FRAMES: usize = 16;
const KEPT_VALUES: usize = 1 << 19;

#[derive(Clone)]
pub struct Source {
    /// Names the design, and the model in errors.
    pub path: PathBuf,
    pub model: Arc<ModelProto>,
    pub compressed: Option<Arc<Compressed>>,
    /// A few of the frames that it was calibrated on, as a `.npz` file.
    pub calibration: Option<Arc<[u8]>>,
    /// The inputs' headers, if it is calibrated on a table.
    pub columns: Vec<String>,
    /// The user's file, if `model` is a translation of it.
    pub tflite: Option<Arc<[u8]>>,
    /// What a cut leaves to the host: before the design, and after it.
    pub host: Arc<[Option<Part>; 2]>,
}

impl Source {
    pub fn read(path: &Path, cut: &Cut) -> Result<Self> {
        Self::of(ModelFile::read(path)?, cut)
    }

    /// A BatchNorm that was exported in training mode is read as one for inference, with the same tensors.
    pub fn read_to_train(path: &Path, cut: &Cut) -> Result<Self> {
        let mut file = ModelFile::read(path)?;
        let nodes = file.model.graph.iter_mut().flat_map(|graph| &mut graph.node);
        for node in nodes.filter(|node| node.op_type == "BatchNormalization") {
            node.attribute.retain(|attribute| attribute.name != "training_mode");
            node.output.truncate(1);
        }
        Self::of(file, cut)
    }

    pub fn of(file: ModelFile, cut: &Cut) -> Result<Self> {
        let path = file.path.clone();
        let tflite = file.tflite().map(Into::into);
        let Parts { design, before, after, computed_twice } = split(file, cut).within(|| path.display())?;
        for tensor in computed_twice {
            log::info!(
                "the host needs {tensor:?} too, and repeats layers of the design for it: give it to --until as well"
            );
        }
        Ok(Self { tflite, host: [before, after].into(), ..Self::new(&path, design) })
    }

    /// What a design folder keeps of it.
    pub fn files(&self) -> Files {
        let mut files = Files::from([(SOURCE.into(), self.quantized().encode_to_vec())]);
        files.extend(self.compressed.as_ref().map(|_| (FLOAT.into(), self.model.encode_to_vec())));
        files.extend(self.calibration.as_ref().map(|bytes| (CALIBRATION.into(), bytes.to_vec())));
        let columns = serde_json::json!(self.columns).to_string().into_bytes();
        files.extend((!self.columns.is_empty()).then(|| (COLUMNS.into(), columns)));
        files.extend(self.tflite.as_ref().map(|bytes| (TFLITE.into(), bytes.to_vec())));
        for (_, names, part) in self.host_parts() {
            let forms = names.into_iter().zip([&part.onnx, &part.tflite]);
            files.extend(forms.filter_map(|(name, bytes)| Some((name.into(), bytes.clone()?))));
        }
        files
    }

    fn host_parts(&self) -> impl Iterator<Item = (&'static str, [&'static str; 2], &Part)> {
        let sides = itertools::izip!(["before", "after"], HOST_PARTS, &*self.host);
        sides.filter_map(|(runs, names, part)| Some((runs, names, part.as_ref()?)))
    }

    /// As the report lists them.
    pub fn host_models(&self) -> Vec<HostModel> {
        let listed = |(runs, [onnx, tflite], part): (&'static str, [&'static str; 2], &Part)| HostModel {
            runs,
            onnx: part.onnx.as_ref().map(|_| onnx),
            tflite: part.tflite.as_ref().map(|_| tflite),
            inputs: part.inputs.clone(),
            outputs: part.outputs.clone(),
        };
        self.host_parts().map(listed).collect()
    }

    pub fn new(path: &Path, model: ModelProto) -> Self {
        Self {
            path: path.into(),
            model: model.into(),
            compressed: None,
            calibration: None,
            columns: Vec::new(),
            tflite: None,
            host: Arc::default(),
        }
    }

    pub fn with_columns_of(self, calibration: Option<Inputs>) -> Result<Self> {
        let columns = calibration.map(|inputs| inputs.headers(|| Ok(self.import()?.signatures()[0].clone())));
        Ok(Self { columns: columns.transpose()?.unwrap_or_default(), ..self })
    }

    /// Keeps frames from all over the data, for `verify`.
    pub fn calibrated_on(&self, count: usize, frame: impl Fn(usize) -> Frame) -> Result<Self> {
        let [inputs, _] = self.import()?.signatures();
        let values: usize = inputs.iter().map(|input| input.elements()).sum();
        let kept = (KEPT_VALUES / values.max(1)).clamp(1, KEPT_FRAMES).min(count);
        let frames = (0..kept).map(|index| frame(index * count / kept)).collect();
        Ok(Self { calibration: Some(data::to_npz(&inputs, &frames)?.into()), ..self.clone() })
    }

    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// What the hardware is made from.
    pub fn quantized(&self) -> &ModelProto {
        self.compressed.as_ref().map_or(&self.model, |compressed| &compressed.model)
    }

    /// As the user gave it.
    pub fn import(&self) -> Result<Model> {
        onnx::import(&self.model).within(|| self.path.display())
    }

    pub fn quantize(
        &self,
        frames: &[Frame],
        labels: Option<&[usize]>,
        request: &Request,
        lesson: Option<&Lesson>,
    ) -> Result<Self> {
        let compressed = compress_and_distill(&self.model, frames, labels, request, lesson)?;
        Ok(Self {
            compressed: Some(compressed.into()),
            ..self.calibrated_on(frames.len(), |index| frames[index].clone())?
        })
    }

    /// The same on the frames of a file. A model that needs it not, and is not asked to, stays as it is.
    pub fn quantize_on(
        self,
        inputs: Inputs,
        labels: Option<&Path>,
        config: &Config,
        request: &Request,
        lesson: Option<&Lesson>,
    ) -> Result<Self> {
        let model = self.import()?;
        States::of(&model, &config.state)?;
        let frames = inputs.read(&model.signatures()[0])?;
        let labels = inputs.labels(labels, frames.len(), &model.outputs[0].0)?;
        if lesson.is_none()
            && !config.compresses()
            && !request.is_systolic
            && lower::lower_with_states(&model, &config.state).is_ok()
        {
            log::info!("the model is quantized already, and is built as it is");
            return Ok(self);
        }
        drop(model);
        self.quantize(&frames, labels.as_deref(), request, lesson)
            .within(|| format!("{} with {}", self.path.display(), inputs.path.display()))
    }
}
