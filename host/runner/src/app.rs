//! What to run: an App, whichever manifest it came from, with every step as a function step.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pkgfn_sdk::{Error, Stage};
use pkgfn_yaml::json::Located;
use serde_json::Value;

/// An App, a PackageInstall with its Package, or a bare Package.
#[derive(Clone, Debug, Default)]
pub struct App {
    /// Its name, namespace, labels and annotations.
    pub metadata: pkgfn_sdk::App,
    /// The steps of all three stages, in order.
    pub steps: Vec<Step>,
    /// The service account that deploys it.
    pub service_account: Option<String>,
    /// Another cluster to deploy to. A service account overrides it, as in kapp-controller.
    pub cluster: Option<RemoteCluster>,
    /// The namespace of resources that name none, where it is not the App's.
    pub default_namespace: Option<String>,
    /// A delete leaves the resources in place.
    pub noop_delete: bool,
    /// The Secrets with a PackageInstall's values.
    pub values_secrets: Vec<String>,
}

impl App {
    /// The steps of one stage.
    pub fn stage(&self, stage: Stage) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.stage == stage)
    }
}

/// A cluster whose kubeconfig is in a Secret.
#[derive(Clone, Debug)]
pub struct RemoteCluster {
    /// The Secret's name.
    pub secret: String,
    /// The key in it.
    pub key: String,
    /// The namespace to use there, in place of the kubeconfig's.
    pub namespace: Option<String>,
}

/// One step of a stage.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its stage.
    pub stage: Stage,
    /// Its place in the stage, from 1. Zero where the host does not know it.
    pub number: usize,
    /// The function that does it.
    pub function: FunctionRef,
    /// The name that its author gave it.
    pub name: Option<String>,
    /// How long it may take, where the default will not do.
    pub timeout: Option<Duration>,
    /// Its options, as written.
    pub options: Value,
    /// For a fetch step: the folder for its files.
    pub path: Option<String>,
    /// Where its options are written.
    pub origin: Origin,
}

impl Step {
    /// A step with no name, timeout or origin.
    pub fn new(stage: Stage, number: usize, function: FunctionRef, options: Value) -> Self {
        Self { stage, number, function, name: None, timeout: None, options, path: None, origin: Origin::default() }
    }

    /// The image that the step is pinned to.
    pub fn image(&self) -> Option<&str> {
        if let FunctionRef::Image(image) = &self.function { Some(image) } else { None }
    }

    /// Whether the step calls the function of this name.
    pub fn calls(&self, function: &str) -> bool {
        matches!(&self.function, FunctionRef::Name(name) if name == function)
    }
}

/// Prints as messages name a step: `template step 1 (ytt)`, or `template step 1 (base: ytt)`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        let number = if self.number > 0 { format!("{} ", self.number) } else { String::new() };
        write!(f, "{} step {number}({name}{})", self.stage, self.function)
    }
}

/// How a step names its function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FunctionRef {
    /// By the name of a PackageFunction or a built-in.
    Name(String),
    /// By an image, which pins the step to one build.
    Image(String),
}

impl fmt::Display for FunctionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Name(text) | Self::Image(text)) = self;
        f.write_str(text)
    }
}

/// A place in a manifest. The default is nowhere.
#[derive(Clone, Default)]
pub struct Origin {
    document: Option<Arc<(String, Located)>>,
    pointer: String,
}

impl Origin {
    /// The root of a document in a file.
    pub fn new(file: &str, document: Located) -> Self {
        Self { document: Some(Arc::new((file.into(), document))), pointer: String::new() }
    }

    /// The root of a document that comes from no file.
    pub fn of_value(name: &str, value: &Value) -> Self {
        Self::new(name, value.clone().into())
    }

    /// The place in its list, for an item of one.
    pub(crate) fn index(&self) -> usize {
        self.pointer.rsplit('/').next().and_then(|last| last.parse().ok()).unwrap_or_default()
    }

    /// What is written here.
    pub fn value(&self) -> &Value {
        self.document.as_ref().and_then(|document| document.1.value.pointer(&self.pointer)).unwrap_or(&Value::Null)
    }

    /// The place at a JSON pointer below this one.
    #[must_use]
    pub fn join(&self, pointer: &str) -> Self {
        Self { document: self.document.clone(), pointer: format!("{}{pointer}", self.pointer) }
    }

    /// The place that holds this one.
    #[must_use]
    pub fn parent(&self) -> Self {
        let pointer = self.pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        Self { document: self.document.clone(), pointer: pointer.into() }
    }

    /// Gives an error this file and line.
    pub fn place(&self, error: Error) -> Error {
        match self.document.as_deref() {
            Some((file, document)) => error.at(file, document.line_of(&self.pointer)),
            None => error,
        }
    }
}

/// The document may hold a Secret, so only the pointer is printed.
impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Origin").field(&self.pointer).finish()
    }
}
