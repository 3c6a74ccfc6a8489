//! Works out one step's values, in the order in which a render lays them over each other.

use pkgfn_inputs::{is_within, values_in_reference, values_in_tree};
use pkgfn_planner::{Plan, PlannedStep, Reads};
use pkgfn_redact::Redactor;
use pkgfn_runner::{Environment, Functions, Pipeline, Rendering};
use pkgfn_sdk::proto::reference::Kind;
use pkgfn_sdk::tree::clean_path;
use pkgfn_sdk::{Bytes, Error, Result, ResultExt, Tree, ValuesFile};
use pkgfn_yaml::json::{items, parse_all};
use serde_json::{Value, json};

use super::chart::Chart;
use super::comments;
use super::sheet::{Entry, State};
use crate::given::{self, Layer};
use crate::inputs::{Inputs, Loaded};
use crate::key_path::{KeyPath, Part};
use crate::terminal::Terminal;

/// One app, planned with the command line's values.
pub struct Run<'a> {
    pub inputs: &'a Inputs<'a>,
    pub loaded: &'a Loaded,
    pub plan: &'a Plan,
    pub functions: &'a Functions,
    pub terminal: &'a Terminal,
}

/// What a step's own files say of its values.
#[derive(Default)]
struct Own {
    sheet: Entry,
    schema: Value,
    /// The files whose comments describe them.
    commented: Vec<Bytes>,
    /// Their defaults, which all else overrides.
    subcharts: Entry,
}

impl Run<'_> {
    /// The step's values. `schema` is the Package's.
    pub async fn sheet(&self, planned: &PlannedStep, schema: Option<&Value>) -> Result<Entry> {
        let mut environment = self.loaded.environment.clone();
        let (tree, secrets) = self.inputs.fetch_alone(self.loaded, self.terminal).await?;
        environment.secrets = secrets;
        let pipeline = Pipeline::new(self.plan.clone(), self.functions, &environment, self.terminal).await?;
        let before =
            pipeline.template(Rendering { tree, yaml: None }, Some(planned.step.number.saturating_sub(1))).await?;
        environment.secrets = pipeline.given_secrets();

        let is =
            |name| self.functions.get(&planned.step).is_some_and(|it| planned.step.is_built_in(name, &it.description));
        let Own { mut sheet, schema: own_schema, mut commented, mut subcharts } = match (is("ytt"), is("helm")) {
            (true, _) => self.of_ytt(planned, &before, &mut environment).await?,
            (_, true) => of_chart(planned, &before.tree, &environment.secrets).context(&planned.step)?,
            _ => Own::default(),
        };
        // What the package has decrypted, or got as an overlay in a Secret, is among ytt's values by now.
        for data in environment.secrets.iter().filter(|data| has_data_values(data)) {
            sheet.mark_file(data, "a Secret");
        }
        for source in items(&planned.options["valuesFrom"]) {
            let files = self.add_source(source, &before, &environment, &mut sheet).await.context(&planned.step)?;
            for data in files.into_iter().map(|file| file.data) {
                if environment.secrets.contains(&data) {
                    sheet.mark_file(&data, "a Secret");
                } else {
                    // The step gets this file in any case, and only ytt and helm let one override it.
                    let state = if is("ytt") || is("helm") { default_state(is("helm")) } else { State::Documented };
                    parse_all(&data).unwrap_or_default().iter().for_each(|values| sheet.lay(values, &state));
                    commented.push(data);
                }
            }
        }
        let redactor = redactor(&environment.secrets);
        sheet.hide(&redactor);
        subcharts.hide(&redactor);

        let layers = given::layers(&planned.values, self.plan, &environment).await?;
        for layer @ Layer { file, is_secret } in &layers {
            let documents = layer.documents().map_err(|error| given::explain(&error, &layers, self.terminal))?;
            if *is_secret {
                sheet.mark_file(&file.data, &file.name);
            } else {
                documents.iter().for_each(|document| sheet.lay(&document.value, &State::Set));
            }
        }
        schema.into_iter().chain([&own_schema]).for_each(|schema| sheet.describe(schema));
        commented.retain(|data| !environment.secrets.contains(data));
        commented.iter().for_each(|data| comments::describe(&mut sheet, data));
        sheet.fill(subcharts);
        Ok(sheet)
    }

    /// Has ytt inspect its values and their schema, with nothing laid over them. Notes the Secrets that this takes.
    async fn of_ytt(&self, planned: &PlannedStep, before: &Rendering, environment: &mut Environment) -> Result<Own> {
        let mut inspect = async |what: &str| {
            let mut planned = planned.clone();
            planned.values.clear();
            planned.reads = Reads::Documents;
            planned.options["valuesFrom"] = json!([]);
            planned.options["inspect"] = what.into();
            // A required value has a default that is not valid.
            planned.options["dangerousDataValuesDisableValidation"] = true.into();
            planned.inputs.references.retain(|(kind, name)| {
                let field = if *kind == Kind::Secret { "secretRef" } else { "configMapRef" };
                items(&planned.options["inline"]["pathsFrom"]).any(|source| source[field]["name"] == **name)
            });
            let plan = Plan { app: self.plan.app.clone(), steps: vec![planned], checked: Vec::new() };
            let pipeline = Pipeline::new(plan, self.functions, environment, self.terminal).await?;
            let yaml = pipeline.template(before.clone(), None).await?.yaml.unwrap_or_default();
            let secrets = pipeline.given_secrets();
            drop(pipeline);
            environment.secrets = secrets;
            Ok::<_, Error>(pkgfn_wire::notes::split(&yaml).1)
        };
        let (values, schema) = (inspect("values").await?, inspect("schema").await?);
        let mut own = Own { commented: ytt_files(planned, &before.tree), ..Own::default() };
        for document in parse_all(&values).context("the data values")?.iter().filter(|it| it.is_object()) {
            own.sheet.lay(document, &State::Set);
        }
        let mut schema = parse_all(&schema).context("the data values' schema")?.pop().unwrap_or_default();
        own.schema = schema.pointer_mut("/components/schemas/dataValues").map(Value::take).unwrap_or_default();
        Ok(own)
    }

    /// Marks what one item of `valuesFrom` sets. If that is in the package's own files, returns those instead.
    async fn add_source(
        &self,
        source: &Value,
        before: &Rendering,
        environment: &Environment,
        sheet: &mut Entry,
    ) -> Result<Vec<ValuesFile>> {
        for (field, kind) in [("secretRef", Kind::Secret), ("configMapRef", Kind::ConfigMap)] {
            if let Some(name) = source[field]["name"].as_str() {
                let reference = environment.reference(kind, &self.plan.app.metadata.namespace, name).await?;
                values_in_reference(&reference).iter().for_each(|file| sheet.mark_file(&file.data, &file.name));
            }
        }
        for name in items(&source["downwardAPI"]["items"]).filter_map(|item| item["name"].as_str()) {
            let parts = KeyPath::parse(&name.replace('[', r"\[")).map(|path| path.0).unwrap_or_default();
            let nested = parts.iter().rfold(Value::Null, |value, part| match part {
                Part::Key(key) => json!({key: value}),
                Part::Index(_) => value,
            });
            sheet.mark(&nested, "the downward API");
        }
        match source["path"].as_str().unwrap_or_default() {
            "" => {}
            "-" => sheet.mark_file(before.yaml.as_deref().unwrap_or_default(), "the previous step"),
            path => return values_in_tree(&before.tree, path),
        }
        Ok(Vec::new())
    }
}

/// For helm, a null that is passed back would remove its key.
fn default_state(is_helm: bool) -> fn(Value) -> State {
    match is_helm {
        true => |value| if value.is_null() { State::Documented(value) } else { State::Set(value) },
        false => State::Set,
    }
}

fn of_chart(planned: &PlannedStep, tree: &Tree, secrets: &[Bytes]) -> Result<Own> {
    let chart = Chart::open(tree, planned.options["path"].as_str().unwrap_or_default()).context("option `path`")?;
    let (sheet, subcharts) = (chart.defaults(&default_state(true), secrets)?, chart.subcharts(secrets, 0));
    Ok(Own { sheet, schema: chart.schema(), commented: vec![chart.values()], subcharts })
}

/// The step's files that have data values or their schema, less those of its libraries.
fn ytt_files(planned: &PlannedStep, tree: &Tree) -> Vec<Bytes> {
    let roots: Vec<_> = items(&planned.options["paths"]).filter_map(|path| clean_path(path.as_str()?).ok()).collect();
    let is_read = |path: &&str| roots.is_empty() || roots.iter().any(|root| is_within(path, root));
    let is_own_yaml = |path: &&str| (path.ends_with(".yml") || path.ends_with(".yaml")) && !path.contains("_ytt_lib/");
    let fetched =
        tree.iter().map(|(path, _)| path).filter(is_read).filter(is_own_yaml).filter_map(|path| tree.read(path).ok());
    let inline = planned.options["inline"]["paths"].as_object().into_iter().flatten();
    let inline = inline.filter_map(|(_, text)| Some(Bytes::from(text.as_str()?.to_owned())));
    fetched.chain(inline).filter(has_data_values).collect()
}

fn has_data_values(data: &Bytes) -> bool {
    pkgfn_yaml::decode(data).is_ok_and(|text| given::has_data_values(&text))
}

fn redactor(secrets: &[Bytes]) -> Redactor {
    let mut values = pkgfn_redact::Values::default();
    secrets.iter().for_each(|data| values.add(data));
    values.into()
}
