//! A template program reads documents on stdin, and prints the next step's.

use pkgfn_sdk::{Bytes, Documents, Error, Info, Render, Rendered, Result, ResultExt, TemplateRequest};
use serde_json::Value;

use crate::call::{Call, Setup, lines};
use crate::manifest::Format;
use crate::{krm, stream, values};

pub struct TemplateProgram(pub Setup);

/// The previous step's documents, as the program gets them.
struct Given {
    stdin: Bytes,
    has_documents: bool,
    /// Those that go past the program.
    carried: Documents,
    /// For a KRM function.
    items: krm::Items,
}

impl Render for TemplateProgram {
    type Options = Value;

    fn info(&self) -> Info {
        self.0.info.clone()
    }

    fn check(&self, options: &Value) -> Result<()> {
        if self.0.program.manifest.format == Format::Krm { krm::Options::read(options).map(drop) } else { Ok(()) }
    }

    fn revision(&self) -> String {
        let program = &self.0.program;
        if program.manifest.reusable { pkgfn_sandbox::revision::of_files(program.parts()) } else { String::new() }
    }

    async fn render(&self, request: TemplateRequest<Value>) -> Result<Rendered> {
        let (manifest, context) = (&self.0.program.manifest, request.context.clone());
        let (format, objects_only) = (manifest.format, manifest.objects_only);
        let mut call = Call::new(&self.0, &context, &request.tree, &request.options).await?;
        let mut yaml = request.yaml.clone().unwrap_or_default();
        if manifest.values {
            call.give("PKGFN_VALUES", "values.json", format!("{}\n", values::merged(&request)?).as_bytes())?;
            if values::take_documents(&request.options) {
                yaml = only_values(&yaml)?;
            }
        }
        let Given { stdin, has_documents, carried, items } =
            context.blocking(move || given(yaml, format, objects_only, &request)).await?;

        let finished = call.run(&stdin).await?;
        let (ended, name) = (call.check(&finished), call.name.clone());
        if ended.is_ok() {
            lines(&finished.stderr).for_each(|line| context.report.warn(line));
        }
        // A deploy would prune what is lost here. A reader may stop before the last line's end.
        let lost = |what| Error::new(format!("{name} {what}, so the previous step's documents would be lost"));
        if has_documents && ended.is_ok() && finished.unread > 1 {
            return Err(lost("did not read all its input")
                .help("make this the first step, or pass them on as `cat` does; `cat >/dev/null` drops them"));
        }
        if has_documents && ended.is_ok() && finished.stdout.trim_ascii().is_empty() {
            return Err(lost("printed nothing").help("pass them on; to mean none, print `---` in YAML or `[]` in JSON"));
        }
        let (stdout, report) = (finished.stdout, context.report.clone());
        let read = move || {
            let invalid = || format!("the output of {name}");
            let yaml = match format {
                Format::Krm => items.take_back(&name, &stdout, ended, &report)?.into_yaml(),
                Format::Json => ended.and_then(|()| stream::from_json(&stdout).with_context(invalid))?.into_yaml(),
                Format::Yaml => ended.and_then(|()| stream::from_yaml(&stdout, &stdin).with_context(invalid))?,
            };
            Ok(Rendered::yaml(stream::join(yaml, carried)))
        };
        Ok(context.blocking(read).await?.reusable(manifest.reusable))
    }
}

fn given(yaml: Bytes, format: Format, objects_only: bool, request: &TemplateRequest<Value>) -> Result<Given> {
    let mut items = krm::Items::default();
    if format == Format::Yaml && !objects_only {
        let has_documents = stream::has_documents(&yaml);
        return Ok(Given { stdin: stream::ended(yaml), has_documents, carried: Documents::default(), items });
    }
    let takes_all = !objects_only && format != Format::Krm;
    let (taken, carried) = stream::items(&yaml)?.into_iter().partition(|it| takes_all || stream::is_object(it));
    let (taken, carried) = (Documents(taken), Documents(carried));
    let has_documents = !taken.is_empty();
    let stdin = match format {
        Format::Yaml => taken.into_yaml(),
        Format::Json => stream::to_json(&taken),
        Format::Krm => items.hand_over(taken, krm::Options::read(&request.options)?.into_config(&request.tree)?),
    };
    Ok(Given { stdin, has_documents, carried, items })
}

/// Documents that are taken as values are not also input. Several are merged into one, which leaves no object whole.
fn only_values(yaml: &[u8]) -> Result<Bytes> {
    let documents = stream::items(yaml)?;
    if documents.len() > 1 && documents.iter().any(stream::is_object) {
        return Err(Error::new("the previous step's objects would be lost, since `valuesFrom` takes them as values")
            .help("let that step make only values, or remove `path: \"-\"`"));
    }
    Ok(Bytes::new())
}
