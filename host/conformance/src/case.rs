//! An author's case: one input, and what must come of it.

use std::collections::BTreeMap;

use pkgfn_planner::{Origin, reference_from_json};
use pkgfn_sdk::proto::{Call, Deployment, TreeChunk, TreeEntry, ValuesChunk, deployment::Position, tree_entry::Kind};
use pkgfn_sdk::{App, Bytes, ClusterAccess, Documents, Error, Result, Stage, Target, capability};
use pkgfn_wire::{Description, Method, Schema, derive_schema, yaml_error};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::exchange::{Outcome, RequestPart, Response};

/// One input, and what must come of it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Case {
    #[serde(skip)]
    pub(crate) name: String,
    action: Option<Action>,
    pub(crate) options: Map<String, Value>,
    pub(crate) files: BTreeMap<String, String>,
    pub(crate) documents: Option<String>,
    values: Vec<String>,
    pub(crate) references: Vec<Value>,
    pub(crate) observed: Vec<Value>,
    state: Option<Value>,
    /// `None` takes a `done` and a `failure` alike.
    expect: Option<Expect>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Fetch,
    Template,
    Deploy,
    Delete,
    Inspect,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
struct Expect {
    documents: Option<String>,
    files: Option<BTreeMap<String, String>>,
    revision: Option<String>,
    state: Option<Value>,
    changes: Option<Vec<String>>,
    error: Option<String>,
}

/// Where the suite puts the files that make an input large.
pub(crate) const PADDING_FOLDER: &str = "pkgfn-conformance/";

impl Case {
    /// Reads the text of a case's file.
    pub fn parse(file: &str, text: &[u8]) -> Result<Self> {
        let documents = pkgfn_yaml::json::parse_located(text).map_err(|error| yaml_error(file, error))?;
        let Ok([document]) = <[_; 1]>::try_from(documents) else {
            return Err(Error::new("a case is one YAML document").at(file, 0));
        };
        let origin = Origin::new(file, document);
        let schema = Schema::new(derive_schema::<Self>()).with_noun("field");
        let value = schema.check(origin.value().clone(), |pointer, error| origin.join(pointer).place(error))?;
        let case: Self = serde_json::from_value(value)?;
        Ok(Self { name: file.into(), expect: Some(case.expect.clone().unwrap_or_default()), ..case })
    }

    pub(crate) fn must_succeed(&self) -> bool {
        self.expect.as_ref().is_some_and(|expect| expect.error.is_none())
    }

    pub(crate) fn method(&self, function: &Description) -> Method {
        match (self.action, function.stages.first()) {
            (Some(Action::Fetch), _) | (None, Some(Stage::Fetch)) => Method::Fetch,
            (Some(Action::Template), _) | (None, Some(Stage::Template)) => Method::Template,
            (Some(Action::Delete), _) => Method::Delete,
            (Some(Action::Inspect), _) => Method::Inspect,
            (Some(Action::Deploy) | None, _) => Method::Deploy,
        }
    }

    /// The request without its `end`, with all data in pieces of at most `size` bytes.
    pub(crate) fn parts(
        &self,
        function: &Description,
        cluster: Option<&ClusterAccess>,
        size: usize,
    ) -> Result<Vec<RequestPart>> {
        // Defaults are the host's to fill in. Wrong options go as they are, for the function to refuse.
        let options = Value::from(self.options.clone());
        let options = function.schema.check(options.clone(), |_, error| error).unwrap_or(options);
        let call = Call {
            options: options.to_string().into(),
            step: "conformance".into(),
            app: Some(App { name: "test".into(), namespace: "default".into(), ..App::default() }),
            capabilities: vec![capability::OBSERVE.into(), capability::STATE.into()],
            ..Call::default()
        };
        let namespace = || "default".to_owned();
        let target = Target {
            name: "test.app".into(),
            previous_name: "test-ctrl".into(),
            record_namespace: namespace(),
            default_namespace: namespace(),
        };
        let deployment = Deployment {
            target: Some(target),
            dry_run: function.can(capability::CLUSTER),
            pass: 1,
            deploy_id: "1".into(),
            position: if function.can(capability::APPLY) { Position::Apply } else { Position::BeforeApply }.into(),
            state: self.state.as_ref().map(Value::to_string).unwrap_or_default().into(),
            cluster: cluster.filter(|_| function.can(capability::CLUSTER)).cloned(),
        };
        let mut parts =
            vec![RequestPart::Call(call), RequestPart::Deployment(deployment), RequestPart::Tree(TreeChunk::default())];
        for object in &self.references {
            parts.push(RequestPart::Reference(reference_from_json(object)?));
        }
        for (path, text) in &self.files {
            parts.extend(pieces(text, size).enumerate().map(|(index, data)| {
                let (kind, path) = if index == 0 { (Kind::File, path.clone()) } else { (Kind::More, String::new()) };
                RequestPart::Tree(TreeChunk { entries: vec![TreeEntry { kind: kind.into(), path, mode: 0, data }] })
            }));
        }
        for (number, text) in self.values.iter().enumerate() {
            let name = |index| if index == 0 { format!("values-{number}.yml") } else { String::new() };
            parts.extend(
                pieces(text, size)
                    .enumerate()
                    .map(|(index, data)| RequestPart::Values(ValuesChunk { name: name(index), data })),
            );
        }
        parts.extend(self.documents.iter().flat_map(|text| pieces(text, size)).map(RequestPart::Documents));
        Ok(parts)
    }

    /// Compares a response with what the case expects.
    pub(crate) fn judge(&self, response: &Response) -> Result<()> {
        let outcome = response.outcome()?;
        let Some(expect) = &self.expect else { return Ok(()) };
        let (revision, state) = match (outcome, &expect.error) {
            (Outcome::Done { revision, state }, None) => (revision, state),
            (Outcome::Failure(problems), None) => {
                return Err(Error::from_problems(problems.clone()).context("it failed"));
            }
            (Outcome::Failure(problems), Some(part)) => {
                let error = Error::from_problems(problems.clone());
                let is_expected = error.to_string().contains(part);
                return if is_expected { Ok(()) } else { Err(error.context(format_args!("the error lacks `{part}`"))) };
            }
            (Outcome::Done { .. }, Some(_)) => return Err(Error::new("it succeeded, and an error was expected")),
            (Outcome::Observe(_), _) => return Err(Error::new("it still asks for objects after 10 rounds")),
        };
        if let Some(text) = &expect.documents {
            // A step before the applier that returns no documents passes on those that it got.
            let got = response.yaml.as_deref().or(self.documents.as_deref().map(str::as_bytes)).unwrap_or_default();
            let (wanted, got) = (Documents::parse(&self.name, text.as_bytes())?, Documents::parse("the output", got)?);
            compare("documents", Some(wanted.into_values()), got.into_values())?;
        }
        let files = response.files.iter().filter(|(path, _)| !path.starts_with(PADDING_FOLDER));
        let files: Map<_, _> = files.map(|(path, data)| (path.clone(), String::from_utf8_lossy(data).into())).collect();
        compare("files", expect.files.clone().map(Value::from_iter), files)?;
        compare("revision", expect.revision.as_deref(), revision.as_str())?;
        compare("changes", expect.changes.clone(), response.changes.clone())?;
        let state =
            if state.is_empty() { self.state.clone().unwrap_or_default() } else { serde_json::from_slice(state)? };
        compare("state", expect.state.clone(), state)
    }
}

/// At least one piece. A cut may fall inside a character.
fn pieces(text: &str, size: usize) -> impl Iterator<Item = Bytes> {
    text.as_bytes().chunks(size).map(Bytes::copy_from_slice).chain(text.is_empty().then(Bytes::new))
}

fn compare(what: &str, wanted: Option<impl Into<Value>>, got: impl Into<Value>) -> Result<()> {
    let got = got.into();
    let Some(wanted) = wanted.map(Into::into).filter(|wanted| *wanted != got) else { return Ok(()) };
    let sorted = pkgfn_yaml::json::EmitOptions { width: None, sort_keys: true };
    let [wanted, got] = [wanted, got].map(|value| pkgfn_yaml::json::emit_with(&value, &sorted));
    let diff = similar::TextDiff::from_lines(&wanted, &got).unified_diff().header("expected", "got").to_string();
    Err(Error::new(format!("wrong {what}:\n{}", diff.trim_end())))
}
