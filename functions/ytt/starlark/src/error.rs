//! Errors, with the call stack that led to them.

use std::fmt;
use std::sync::Arc;

/// The result of compiling or running Starlark.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns early with a formatted [`Error`].
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::Error::new(format!($($format)*))) };
}

/// What went wrong, broadly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The code does not compile.
    Syntax,
    /// The code failed as it ran.
    Runtime,
    /// One of the [`Limits`](crate::Limits) was reached.
    Limit,
    /// The cancellation flag was set.
    Cancelled,
}

/// One entry of a call stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The name given to the [`Source`](crate::Source).
    pub file: Arc<str>,
    /// The line in that file.
    pub line: u32,
    /// The enclosing function, or `None` at the top level.
    pub function: Option<Arc<str>>,
}

/// A failure to compile or run.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    frames: Vec<Frame>,
    /// The line reached in the function being unwound, until that function adds its frame.
    line: Option<u32>,
    cause: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// A runtime error. The interpreter adds the call stack as it unwinds.
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Runtime, message)
    }

    /// An error of the given kind.
    #[cold]
    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, help: None, frames: Vec::new(), line: None, cause: None }))
    }

    /// Carries one of the host's own errors through Starlark; [`Error::cause`] gives it back.
    pub fn from_cause(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut error = Self::new(cause.to_string());
        error.0.cause = Some(Box::new(cause));
        error
    }

    pub(crate) fn syntax(line: u32, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Syntax, message).at(line)
    }

    /// Adds advice on what to do.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Suggests the candidate nearest to a misspelt `name`, if one is near enough.
    #[must_use]
    pub fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        match nearest(name, candidates) {
            Some(meant) => self.with_help(format!("did you mean `{}`?", meant.as_ref())),
            None => self,
        }
    }

    /// Puts `context: ` before the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Adds an outer entry to the call stack.
    #[must_use]
    pub fn with_frame(mut self, frame: Frame) -> Self {
        self.0.frames.push(frame);
        self
    }

    /// Notes the line at fault, unless an inner expression already did.
    #[cold]
    pub(crate) fn at(mut self, line: u32) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    /// Turns the noted line into a frame, on the way out of a function.
    #[cold]
    pub(crate) fn leaving(mut self, file: &Arc<str>, function: Option<&Arc<str>>) -> Self {
        match self.0.line.take() {
            Some(line) => self.with_frame(Frame { file: file.clone(), line, function: function.cloned() }),
            None => self,
        }
    }

    /// What went wrong, broadly.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the run must end. A native function that catches errors has to pass these on.
    pub fn is_fatal(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Limit | ErrorKind::Cancelled)
    }

    /// The message alone, without place or advice.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Advice on what to do.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The call stack, innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.0.frames
    }

    /// The error given to [`Error::from_cause`], if it is a `T`.
    pub fn cause<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.0.cause.as_ref()?.downcast_ref()
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)?;
        self.function.iter().try_for_each(|function| write!(out, " in {function}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Runaway recursion leaves thousands of frames, of which only the two ends tell anything.
        const ENDS: usize = 8;
        out.write_str(self.message())?;
        let hidden = ENDS..self.frames().len().saturating_sub(ENDS);
        for (index, frame) in self.frames().iter().enumerate() {
            if !hidden.contains(&index) {
                write!(out, "\n  --> {frame}")?;
            } else if index == hidden.start {
                write!(out, "\n      ({} more calls)", hidden.len())?;
            }
        }
        self.help().iter().try_for_each(|help| write!(out, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

/// The candidate that `name` is most likely a misspelling of. Case and underscores are ignored.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    const LONGEST: usize = 100;
    let plain = |text: &str| text.chars().take(LONGEST).filter(|&c| c != '_').collect::<String>().to_lowercase();
    let name = plain(name);
    let distances = candidates.into_iter().map(|it| (strsim::osa_distance(&name, &plain(it.as_ref())), it));
    distances.filter(|(distance, _)| *distance < name.len().div_ceil(2)).min_by_key(|it| it.0).map(|it| it.1)
}
