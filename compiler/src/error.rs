//! The one error type: a cause, and what to do about it.

use std::fmt::Display;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}\n  help: {cure}")]
pub struct Error {
    pub cause: String,
    pub cure: String,
}

impl Error {
    pub fn new(cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { cause: cause.into(), cure: cure.into() }
    }

    /// A model that breaks ONNX's own rules.
    pub fn malformed(cause: impl Into<String>) -> Self {
        Self::new(cause, "the model is not valid; check that it runs in onnxruntime or qonnx, and export it again")
    }

    /// Refuses the first name from a configuration that is not among the known ones of its kind.
    pub fn check_names<'a>(kind: &str, given: impl IntoIterator<Item = &'a String>, known: &[&String]) -> Result<()> {
        let Some(name) = given.into_iter().find(|name| !known.contains(name)) else { return Ok(()) };
        let nearest = known.iter().min_by_key(|known| strsim::levenshtein(known, name));
        let cure = nearest.map_or("remove it".into(), |nearest| format!("did you mean {nearest:?}?"));
        Err(Self::new(format!("the configuration names {name:?}, but the model has no such {kind}"), cure))
    }

    /// A broken invariant, which no input should be able to cause.
    pub fn internal(cause: impl Display) -> Self {
        Self::new(format!("internal error: {cause}"), "this is a fault in hwgen; please report it with the model")
    }

    pub fn io(action: &str, path: &Path, error: impl Display) -> Self {
        Self::new(
            format!("cannot {action} {}: {error}", path.display()),
            "check the path, its permissions and free space",
        )
    }
}

/// Puts the file or node in front of an error's cause.
pub trait Context {
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Self;
}

impl<T> Context for Result<T> {
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Self {
        self.map_err(|error| Error { cause: format!("{}: {}", place(), error.cause), ..error })
    }
}

/// Returns [`Error::malformed`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($cause:tt)+) => {
        if !std::convert::identity::<bool>($condition) {
            return Err($crate::Error::malformed(format!($($cause)+)));
        }
    };
}
