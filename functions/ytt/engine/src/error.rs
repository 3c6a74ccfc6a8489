//! The error that callers see.

use std::fmt;

use pkgfn_starlark::Frame;

use crate::problems::ErrorList;

/// A template can fail with a message of any size.
const LONGEST_MESSAGE: usize = 16 << 10;

/// Runaway recursion leaves thousands of calls, of which only the two ends tell anything.
const TRACE_ENDS: usize = 6;

/// Why a render failed. It quotes no line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// All that is wrong; never empty.
    pub problems: Vec<Problem>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problem {
    /// What is wrong.
    pub message: String,
    /// The file and line at fault.
    pub place: Option<(String, u32)>,
    /// What to do about it, or nothing.
    pub help: String,
    /// The calls, loads and overlays that led there, innermost first, each as `file:line`.
    pub trace: Vec<String>,
}

impl Error {
    pub(crate) fn panic() -> Self {
        Self::internal("the template engine panicked")
    }

    pub(crate) fn internal(message: impl fmt::Display) -> Self {
        Self { problems: vec![Problem { message: format!("internal error: {message}"), ..Problem::default() }] }
    }
}

impl From<pkgfn_starlark::Error> for Error {
    fn from(error: pkgfn_starlark::Error) -> Self {
        let problems = match error.cause::<ErrorList>() {
            Some(ErrorList(errors)) => errors.iter().map(|each| Problem::new(each, error.frames())).collect(),
            None => vec![Problem::new(&error, &[])],
        };
        Self { problems }
    }
}

impl Problem {
    fn new(error: &pkgfn_starlark::Error, outer: &[Frame]) -> Self {
        let mut frames: Vec<_> = error.frames().iter().chain(outer).collect();
        frames.dedup_by(|frame, before| (&frame.file, frame.line) == (&before.file, before.line));
        let mut trace: Vec<_> = frames.iter().skip(1).map(ToString::to_string).collect();
        if let Some(hidden @ 2..) = trace.len().checked_sub(2 * TRACE_ENDS) {
            trace.splice(TRACE_ENDS..TRACE_ENDS + hidden, [format!("({hidden} more)")]);
        }
        let (message, cut) = error.message().split_at(error.message().floor_char_boundary(LONGEST_MESSAGE));
        Self {
            message: [message, if cut.is_empty() { "" } else { "..." }].concat(),
            place: frames.first().map(|frame| (frame.file.to_string(), frame.line)),
            help: error.help().unwrap_or_default().into(),
            trace,
        }
    }

    /// The help and the trace, as one text.
    pub fn notes(&self) -> String {
        let trace = (!self.trace.is_empty()).then(|| format!("reached from {}", self.trace.join(", ")));
        let notes: Vec<_> = Some(self.help.clone()).filter(|help| !help.is_empty()).into_iter().chain(trace).collect();
        notes.join("\n        ")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            write!(out, "{}{}", if index > 0 { "\n" } else { "" }, problem.message)?;
            if let Some((file, line)) = &problem.place {
                write!(out, "\n  --> {file}:{line}")?;
            }
            let notes = problem.notes();
            if !notes.is_empty() {
                write!(out, "\n  help: {notes}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
