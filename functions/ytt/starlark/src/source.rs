//! Code to compile, put together line by line.

use std::sync::Arc;

/// Stands in the text where an instruction goes. Only those at recorded offsets count.
pub(crate) const MARKER: u8 = 1;

/// A statement that calls [`Host::instruction`](crate::Host::instruction).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// The number that the host gets back.
    pub id: u32,
    /// Whether it produces output. A `def` whose own body has such an instruction runs between
    /// [`Host::begin_fragment`](crate::Host::begin_fragment) and [`Host::end_fragment`](crate::Host::end_fragment).
    pub emits: bool,
}

/// The code of one module. Each piece has the line number that errors in it report.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) file: Arc<str>,
    pub(crate) text: String,
    /// For each line of `text`, its number in the file.
    pub(crate) lines: Vec<u32>,
    /// The instructions, each with the offset of its marker in `text`.
    pub(crate) instructions: Vec<(usize, Instruction)>,
}

impl Source {
    /// An empty module, which errors call `file`.
    pub fn new(file: impl Into<Arc<str>>) -> Self {
        Self { file: file.into(), text: String::new(), lines: Vec::new(), instructions: Vec::new() }
    }

    /// A module that is all code, such as a `.star` file.
    pub fn from_code(file: impl Into<Arc<str>>, code: &str) -> Self {
        let mut source = Self::new(file);
        source.code(1, code);
        source
    }

    /// Adds lines of code, numbered from `line`. A statement may go on in the next call.
    ///
    /// As in ytt, each line loses its leading space, even within a triple-quoted string, unless the line before
    /// ends with a backslash.
    pub fn code(&mut self, line: u32, code: &str) {
        for (text, offset) in code.split('\n').zip(0..) {
            let text = text.strip_suffix('\r').unwrap_or(text);
            let continues = self.text.ends_with("\\\n");
            self.text.push_str(if continues { text } else { text.trim_start() });
            self.end_line(line.saturating_add(offset));
        }
    }

    /// Adds an instruction without arguments.
    pub fn instruction(&mut self, line: u32, instruction: Instruction) {
        self.mark(instruction);
        self.end_line(line);
    }

    /// Adds an instruction whose one argument is `expression`. `1, 2` is a tuple, and a comment may follow.
    pub fn instruction_with_value(&mut self, line: u32, instruction: Instruction, expression: &str) {
        self.enclose(line, instruction, ["((", expression, "))"]);
    }

    /// Adds an instruction with `arguments` as they are written in a call. A comment may follow.
    pub fn instruction_with_args(&mut self, line: u32, instruction: Instruction, arguments: &str) {
        self.enclose(line, instruction, ["(", arguments, ")"]);
    }

    fn enclose(&mut self, line: u32, instruction: Instruction, [open, code, close]: [&str; 3]) {
        self.mark(instruction);
        self.text.push_str(open);
        let mut last = line;
        for (text, offset) in code.split('\n').zip(0..) {
            last = line.saturating_add(offset);
            self.text.push_str(text.strip_suffix('\r').unwrap_or(text));
            self.end_line(last);
        }
        // On a line of its own, where a comment cannot swallow it.
        self.text.push_str(close);
        self.end_line(last);
    }

    fn mark(&mut self, instruction: Instruction) {
        self.instructions.push((self.text.len(), instruction));
        self.text.push(char::from(MARKER));
    }

    fn end_line(&mut self, line: u32) {
        self.text.push('\n');
        self.lines.push(line);
    }
}
