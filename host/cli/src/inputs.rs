//! Turns the arguments that all package commands share into Apps that are ready to run.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use kube::config::Kubeconfig;
use parking_lot::Mutex;
use pkgfn_kube::{Pool, Trust};
use pkgfn_planner::{App, Declared, Identity, Manifests, Plan, Selected, Stages, Step};
use pkgfn_runner::cluster::Cluster;
use pkgfn_runner::{Environment, Functions, LocalDirectory, Pipeline, Progress};
use pkgfn_sdk::proto::ClusterFacts;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, ClusterAccess, Error, Result, ResultExt, Stage, Tree, ValuesFile};
use pkgfn_wire::TreeExt;
use walkdir::WalkDir;

use crate::arguments::PackageArguments;
use crate::terminal::Terminal;
use crate::{builtins, given, last_version, set};

/// The Apps that a command names.
pub struct Inputs<'a> {
    arguments: &'a PackageArguments,
    directory: LocalDirectory,
    pub apps: Vec<Loaded>,
}

/// One of them.
pub struct Loaded {
    pub app: App,
    pub package: Option<Selected>,
    pub environment: Environment,
}

/// What a command wants of the cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Nothing: it has none.
    Offline,
    /// To show what it would get.
    Preview,
    /// To deploy the apps that are not paused.
    Deploy,
    /// To inspect or delete an app, which no Package's requirements may stand in the way of.
    Manage,
}

impl<'a> Inputs<'a> {
    /// Reads the manifests, and connects to the cluster if one is to be used.
    pub async fn load(arguments: &'a PackageArguments, purpose: Purpose) -> Result<Self> {
        Self::of(&read_manifests(&arguments.files)?, arguments, purpose).await
    }

    /// The same, for manifests that are read already.
    pub async fn of(manifests: &Manifests, arguments: &'a PackageArguments, purpose: Purpose) -> Result<Self> {
        let (access, preferred) = (purpose != Purpose::Offline)
            .then(|| kubeconfig(arguments.kubeconfig.as_deref(), arguments.context.as_deref()))
            .transpose()?
            .unzip();
        let fallback = preferred.flatten().unwrap_or_else(|| "default".into());
        let declared = select(manifests.declared(arguments.namespace.as_deref(), &fallback)?, arguments)?;

        let mut directory = LocalDirectory::new(builtins::all(), arguments.servers.security());
        manifests.functions.iter().try_for_each(|function| directory.add_declared(function))?;
        arguments.servers.add_to(&mut directory);
        directory.allow_containers();

        let facts = ClusterFacts {
            kubernetes_version: arguments.kubernetes_version.clone().unwrap_or_default(),
            group_versions: arguments.kubernetes_apis.clone(),
            kapp_controller_version: arguments.kapp_controller_version.clone().unwrap_or_default(),
        };
        let (references, compiler) = (manifests.references.clone(), builtins::compiler());
        let shared = Environment { references, facts, compiler, ..Environment::default() };
        let (pool, mut apps) = (Pool::new(Trust::Local), Vec::new());
        for mut declared in declared {
            if declared.app.is_paused && purpose == Purpose::Deploy {
                let name = &declared.app.metadata.name;
                Terminal::new().note(&format!("`{name}` is paused or canceled, so it is not deployed"));
                continue;
            }
            if arguments.own_credentials && matches!(declared.app.identity, Identity::ServiceAccount(_)) {
                declared.app.identity = Identity::Unnamed;
            }
            if purpose == Purpose::Manage {
                declared.app.annotations = Default::default();
            }
            let mut environment = shared.clone();
            if let Some(access) = &access {
                environment.connect(&declared.app, Cluster::connect(&pool, access.clone()).await?, &pool).await?;
            }
            let needs_versions = declared.needs_versions();
            let facts = if needs_versions { environment.cluster_facts().await? } else { ClusterFacts::default() };
            let (app, package) = match declared.resolve(&facts) {
                Err(_) if purpose == Purpose::Manage => declared.resolve(&ClusterFacts::default())?,
                resolved => resolved?,
            };
            apps.push(Loaded { app, package, environment });
        }
        Ok(Self { arguments, directory, apps })
    }

    /// Plans every App before any runs. The pipelines are in the order of the Apps.
    pub async fn prepare<'p>(&'p self, mut stages: Stages, terminal: &'p Terminal) -> Result<Vec<Pipeline<'p>>> {
        stages.run.retain(|stage| *stage != Stage::Fetch || self.arguments.from_dir.is_none());
        let mut pipelines = Vec::new();
        for loaded in &self.apps {
            let prepared = self.prepare_one(loaded, &stages, terminal).await;
            pipelines.push(prepared.map_err(|error| self.name_app(&loaded.app, error))?);
        }
        Ok(pipelines)
    }

    async fn prepare_one<'p>(
        &self,
        loaded: &'p Loaded,
        stages: &Stages,
        terminal: &'p Terminal,
    ) -> Result<Pipeline<'p>> {
        let Loaded { app, package, environment } = loaded;
        let (mut plan, functions) = self.plan(app, stages).await?;
        let renders = stages.run.contains(&Stage::Template);
        let added = if renders { add_values(&mut plan, self.arguments, terminal) } else { Ok(()) };
        // What is wrong with the steps comes before what is wrong with the values for them.
        let pipeline = Pipeline::new(plan, &functions, environment, terminal).await?;
        added?;
        if let Some(package) = package.as_ref().filter(|_| renders) {
            package.unchecked.iter().for_each(|need| terminal.note(&format!("warning: {need}")));
            last_version::check(app, package, environment).await?;
        }
        Ok(pipeline)
    }

    /// Plans one App, without the command line's values.
    pub async fn plan(&self, app: &App, stages: &Stages) -> Result<(Plan, Functions)> {
        let functions = Functions::find(&app.steps, stages, &self.directory).await;
        Ok((pkgfn_planner::plan(app, stages, &functions.descriptions())?, functions))
    }

    /// Runs the whole fetch stage by itself. Also returns the Secrets that it has seen, for the steps after it.
    pub async fn fetch_alone(&self, loaded: &Loaded, progress: &dyn Progress) -> Result<(Tree, Vec<Bytes>)> {
        let stages = Stages::run(if self.arguments.from_dir.is_none() { &[Stage::Fetch] } else { &[] });
        let (plan, functions) = self.plan(&loaded.app, &stages).await?;
        let pipeline = Pipeline::new(plan, &functions, &loaded.environment, progress).await?;
        // All is read now, since a test may write its snapshot in the folder while another still needs the files.
        let tree = self.in_place_of_fetch(Tree::read_dir)?;
        Ok((if let Some(tree) = tree { tree } else { pipeline.fetch(None).await? }, pipeline.secrets()))
    }

    /// Runs the fetch stage up to the step numbered `last`, or reads the folder that stands in for it.
    pub async fn fetch(&self, pipeline: &Pipeline<'_>, last: Option<usize>) -> Result<Tree> {
        const WORTH_HUGE_PAGES: u64 = 128 << 10;
        let tree = match self.in_place_of_fetch(Tree::list_dir)? {
            Some(tree) => tree,
            None => pipeline.fetch(last).await?,
        };
        let size = |(_, entry): (_, &Entry)| if let Entry::File { content, .. } = entry { content.len() } else { 0 };
        if tree.iter().map(size).sum::<u64>() > WORTH_HUGE_PAGES {
            pkgfn_wire::use_huge_pages();
        }
        Ok(tree)
    }

    fn in_place_of_fetch(&self, read: fn(&Path) -> Result<Tree>) -> Result<Option<Tree>> {
        let Some(folder) = &self.arguments.from_dir else { return Ok(None) };
        let mut tree = read(folder).context("--from-dir")?;
        pkgfn_inputs::mark_broken_links(&mut tree, |_| None).map(|()| Some(tree))
    }

    /// Says which App an error is about, where there are several.
    pub fn name_app(&self, app: &App, error: Error) -> Error {
        if self.apps.len() > 1 { error.context(format_args!("app `{}`", app.metadata.name)) } else { error }
    }
}

/// Reads a file, or stdin for `-`. A pipe's content is kept, since it can be read only once.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    static PIPED: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
    if let Some(content) = PIPED.lock().get(path) {
        return Ok(content.clone());
    }
    let mut content = Vec::new();
    if path == "-" {
        io::stdin().read_to_end(&mut content).context("reading stdin")?;
    } else {
        content = fs::read(path).with_context(|| format!("reading {}", path.display()))?;
    }
    if path == "-" || !path.is_file() {
        PIPED.lock().insert(path.into(), content.clone());
    }
    Ok(content)
}

/// A file as messages name it.
pub fn name_of(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}

/// The files that a path stands for: itself, or the YAML and JSON files under a folder, in order.
pub fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_shown = |path: &Path| path.file_name().is_none_or(|name| !name.as_encoded_bytes().starts_with(b"."));
    // Links are followed, and each folder is read once.
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    let mut is_new = |path: &Path| !path.is_dir() || seen.insert(path.canonicalize().ok());
    let walk = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    for item in walk.filter_entry(|item| is_shown(item.path()) && is_new(item.path())) {
        files.push(match item {
            Ok(item) => item.into_path(),
            Err(error) if error.loop_ancestor().is_some() => continue,
            // A broken link is an error only if it is read.
            Err(error) => error.path().filter(|link| !link.exists()).ok_or_else(|| Error::new(&error))?.into(),
        });
    }
    let is_manifest = |file: &Path| file.extension().is_some_and(|end| end == "yml" || end == "yaml" || end == "json");
    files.retain(|file| is_manifest(file) && is_shown(file) && !file.is_dir());
    Ok(files)
}

pub fn read_manifests(paths: &[PathBuf]) -> Result<Manifests> {
    let (mut manifests, mut errors) = (Manifests::default(), Vec::new());
    for path in paths {
        for file in files_under(path)? {
            errors.extend(read(&file).and_then(|content| manifests.add_file(&name_of(&file), &content)).err());
        }
    }
    Error::check(errors)?;
    Ok(manifests)
}

fn select<'m>(mut apps: Vec<Declared<'m>>, arguments: &PackageArguments) -> Result<Vec<Declared<'m>>> {
    if let Some(name) = &arguments.app {
        let names = apps.iter().map(|it| it.app.metadata.name.as_str());
        let missing = Error::new(format!("the files have no app named `{name}`")).suggest(name, names);
        apps.retain(|it| it.app.metadata.name == *name);
        if apps.is_empty() {
            return Err(missing);
        }
    }
    if apps.len() > 1 && (arguments.from_dir.is_some() || !arguments.values.is_empty()) {
        let error = Error::new(format!("--values and --from-dir are for one app, and the files have {}", apps.len()));
        return Err(error.help("choose one with --app NAME"));
    }
    if apps.len() > 1 && arguments.assignments().next().is_some() {
        let error = Error::new(format!("--set is for one app, and the files have {}", apps.len()));
        return Err(error.help("choose one with --app NAME"));
    }
    Ok(apps)
}

/// The credentials of a context, and its namespace.
pub fn kubeconfig(path: Option<&Path>, context: Option<&str>) -> Result<(ClusterAccess, Option<String>)> {
    let config = match path {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::from_env().and_then(|found| found.map_or_else(Kubeconfig::read, Ok)),
    };
    let config = config.map_err(|error| match error {
        kube::config::KubeconfigError::ReadConfig(..) | kube::config::KubeconfigError::FindPath => Error::from(error),
        // The parser's own message quotes the lines around the fault, credentials included.
        _ => Error::new("the kubeconfig is not valid"),
    });
    let config = config.map_err(|error| error.help("name a kubeconfig with --kubeconfig or $KUBECONFIG"))?;
    pkgfn_kube::flatten(&config, context)
}

/// Gives the steps each --values, and then what --set makes.
pub fn add_values(plan: &mut Plan, arguments: &PackageArguments, progress: &dyn Progress) -> Result<()> {
    for argument in &arguments.values {
        let (step, file) = values(&plan.app, argument)?;
        given::add(plan, step, file, progress)?;
    }
    let earlier = given::first_step(plan).into_iter().flat_map(given::files);
    let file = set::file(arguments.assignments(), &given::merge_files(earlier))?;
    file.map_or(Ok(()), |file| plan.add_values(None, file))
}

/// Reads `FILE` or `STEP=FILE`. A file whose own name has a `=` is taken as a file.
fn values(app: &App, argument: &str) -> Result<(Option<usize>, ValuesFile)> {
    let (step, path) = match argument.split_once('=') {
        Some((step, path)) if !Path::new(argument).exists() => {
            (Some(find_step(app, &[Stage::Template], step).context("--values")?.number), path)
        }
        _ => (None, argument),
    };
    Ok((step, ValuesFile { name: path.into(), data: read(Path::new(path)).context("--values")?.into() }))
}

/// Finds a step by its name, by a template step's number, or by its function where only one step has that.
pub fn find_step<'s>(app: &'s App, stages: &[Stage], address: &str) -> Result<&'s Step> {
    let steps = || app.steps.iter().filter(|step| stages.contains(&step.stage));
    let by_name = steps().rfind(|step| step.name.as_deref() == Some(address));
    let by_number = || app.stage(Stage::Template).find(|step| address.parse() == Ok(step.number));
    if let Some(step) = by_name.or_else(by_number) {
        return Ok(step);
    }
    let all = || steps().map(Step::to_string).collect::<Vec<_>>().join(", ");
    match steps().filter(|step| step.calls(address)).collect::<Vec<_>>().as_slice() {
        [step] => Ok(step),
        [] => Err(Error::new(format!("there is no step `{address}`")).help(format_args!("the steps are: {}", all()))),
        _ => Err(Error::new(format!("several steps call `{address}`")).help("use the step's `name`, or its number")),
    }
}
