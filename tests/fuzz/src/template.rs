//! Templates give an error, or YAML that the next step can read.
//!
//! An input is written like one of the engine's cases: a template, then more files, each after a line `>>> PATH`.

use std::fs;

use pkgfn_fixture::{Examples, workspace_root};
use pkgfn_yaml::{Event, ReadOptions};
use pkgfn_ytt_engine::{File, Job, OutputKind};

/// How the engine reports a bug of its own.
const CRASH: &str = "internal error";

const MODULES: [&str; 11] =
    ["base64", "ip", "json", "math", "md5", "regexp", "sha256", "struct", "toml", "url", "version"];

/// The engine's cases, and the examples of its modules.
pub fn seeds() -> Vec<Vec<u8>> {
    let tests = workspace_root().join("functions/ytt/engine/tests");
    let mut seeds = Vec::new();
    for entry in fs::read_dir(tests.join("cases")).expect("the cases") {
        let text = fs::read_to_string(entry.expect("a file").path()).expect("a file of cases");
        for (_name, case) in text.split("\n=== ").filter_map(|case| case.split_once('\n')) {
            let ends = [">>> output\n", ">>> error\n"].into_iter().filter_map(|section| case.find(section));
            seeds.push(case[..ends.min().unwrap_or(case.len())].into());
        }
    }
    for program in Examples::read(tests.join("modules"), "").programs() {
        let used = MODULES.iter().filter(|name| program.contains(&format!("{name}.")));
        let loads: String = used.map(|name| format!("load('@ytt:{name}', '{name}')\n")).collect();
        seeds.push(format!("#@ load('a.star', 'result')\n--- #@ result\n>>> a.star\n{loads}{program}").into());
    }
    seeds.sort();
    seeds
}

/// Renders the input.
pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let output = match job(&text).run() {
        Ok(output) => output,
        Err(error) => {
            // An error may quote the input.
            assert!(!error.to_string().contains(CRASH) || text.contains(CRASH), "{error}");
            return false;
        }
    };
    let options = ReadOptions { max_depth: usize::MAX, ..ReadOptions::default() };
    let read = pkgfn_yaml::read(&output, options, |reader| {
        let mut depth = 0usize;
        loop {
            match reader.read()? {
                Event::Map | Event::Sequence => depth += 1,
                Event::End if depth == 0 => return Ok::<_, pkgfn_yaml::Error>(()),
                Event::End => depth -= 1,
                Event::Document { .. } | Event::Scalar(_) => {}
            }
        }
    });
    // ytt leaves a key `<<` unquoted, which reads back as a merge key.
    assert!(read.is_ok() || output.contains("<<"), "{read:?}\n{output}");
    true
}

fn job(text: &str) -> Job {
    let mut job = Job::default();
    job.options.limits = crate::tight_limits();
    for section in format!("t.yml\n{text}").split("\n>>> ") {
        match section.split_once('\n').unwrap_or((section, "")) {
            ("values", body) => job.values.push(File::new("values.yml", body)),
            ("flags", body) => {
                let marks = body.lines().filter_map(|flag| flag.strip_prefix("--file-mark="));
                job.options.file_marks.extend(marks.map(Into::into));
                job.options.strict = body.contains("strict");
                job.options.ignore_unknown_comments = body.contains("comments");
                job.options.implicit_map_key_overrides = body.contains("overrides");
                job.goal = if body.contains("openapi") { OutputKind::OpenApi } else { OutputKind::Documents };
            }
            (path, body) => job.files.push(File::new(path, format!("{body}\n"))),
        }
    }
    job
}
