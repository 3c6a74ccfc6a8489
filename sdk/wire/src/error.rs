//! The error that a step fails with: what is wrong, where, and what to do.

use std::fmt;

use pkgfn_proto::Problem;

/// The result of a step, or of a part of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One or more problems. Any standard error converts into it with `?`.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    problems: Vec<Problem>,
}

impl Error {
    /// An error with one problem. Keep credentials and values out of the message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::from_problems(vec![Problem { message: message.to_string(), ..Problem::default() }])
    }

    /// An error with all these problems.
    pub fn from_problems(problems: Vec<Problem>) -> Self {
        if problems.is_empty() {
            return Self::new("failed, and gave no reason");
        }
        Self { problems }
    }

    /// Fails with the problems of all the errors, if there are any.
    pub fn check(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let problems: Vec<_> = errors.into_iter().flat_map(|error| error.problems).collect();
        if problems.is_empty() { Ok(()) } else { Err(Self::from_problems(problems)) }
    }

    /// Says where the problems are, unless they say so already. Line 0 is unknown.
    #[must_use]
    pub fn at(mut self, file: impl fmt::Display, line: usize) -> Self {
        for problem in self.problems.iter_mut().filter(|problem| problem.file.is_empty()) {
            problem.file = file.to_string();
            problem.line = line.try_into().unwrap_or(0);
        }
        self
    }

    /// Says what to do, unless the problems say so already.
    #[must_use]
    pub fn help(mut self, help: impl fmt::Display) -> Self {
        for problem in self.problems.iter_mut().filter(|problem| problem.help.is_empty()) {
            problem.help = help.to_string();
        }
        self
    }

    /// Suggests the name that was probably meant, or else lists the known ones.
    #[must_use]
    pub fn suggest<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        match did_you_mean(wrong, known.iter().copied()) {
            Some(name) => self.help(format_args!("did you mean `{name}`?")),
            None if known.is_empty() => self,
            None => self.help(format_args!("expected one of: {}", known.join(", "))),
        }
    }

    /// Puts `context: ` before each message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        for problem in &mut self.problems {
            problem.message = format!("{context}: {}", problem.message);
        }
        self
    }

    /// All that is wrong; never empty.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        let mut source = error.source();
        while let Some(cause) = source {
            // Many errors already repeat their source.
            let text = cause.to_string();
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
            source = cause.source();
        }
        Self::new(message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { "\n" } else { "" }, problem.message)?;
            match (problem.file.as_str(), problem.line) {
                ("", _) => {}
                (file, 0) => write!(f, "\n  --> {file}")?,
                (file, line) => write!(f, "\n  --> {file}:{line}")?,
            }
            if !problem.help.is_empty() {
                write!(f, "\n  help: {}", problem.help)?;
            }
        }
        Ok(())
    }
}

/// Adds context to any result whose error converts into [`Error`].
pub trait ResultExt<T> {
    /// Puts `context: ` before the error's message.
    fn context(self, context: impl fmt::Display) -> Result<T>;

    /// The same, for a context that costs something to make.
    fn with_context<C: fmt::Display>(self, context: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context(self, context: impl fmt::Display) -> Result<T> {
        self.with_context(|| context)
    }

    fn with_context<C: fmt::Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|error| error.into().context(context()))
    }
}

/// A YAML error, placed in its file.
pub fn yaml_error(file: impl fmt::Display, error: pkgfn_yaml::Error) -> Error {
    Error::new(error.message).at(file, error.line.unwrap_or(0))
}

/// The known name that is closest to a misspelt one, if any is close.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&wrong, &name.to_lowercase()), name))
        .filter(|(distance, name)| *distance <= (name.len() / 3).max(1))
        .min()
        .map(|(_, name)| name)
}
