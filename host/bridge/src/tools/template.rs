//! What the template tools share: one step's input, and its call.

use std::sync::Arc;

use pkgfn_runner::Rendering;
use pkgfn_sdk::{Bytes, Error, Result, Stage, Tree, ValuesFile};
use serde_json::Value;

use super::own_step;
use crate::bridge::Command;
use crate::host::metrics::Timed;
use crate::output::Stream;
use crate::reconcile::Reconcile;
use crate::relay::Relay;
use crate::stdin::Stdin;
use crate::tenant::Tenant;

/// One template step's input.
pub struct Job<'a> {
    pub command: &'a Command<'a>,
    pub reconcile: Option<Arc<Reconcile>>,
    pub relay: Relay,
    /// Whether an earlier step has printed anything.
    pub is_piped: bool,
    /// The previous step's documents.
    pub documents: Option<Bytes>,
    /// Whether the step reads them.
    pub reads_documents: bool,
    pub tree: Tree,
    pub values: Vec<ValuesFile>,
}

impl<'a> Job<'a> {
    /// `paths` are as for [`Stdin::read`].
    pub fn new(command: &'a Command<'a>, paths: &[&str]) -> Result<Self> {
        let Stdin { reconcile, relay, documents, is_empty } =
            Stdin::read(command.invocation, &command.bridge.reconciles, paths)?;
        let (tree, values) = (Tree::default(), Vec::new());
        Ok(Self { command, reconcile, relay, is_piped: !is_empty, documents, reads_documents: false, tree, values })
    }

    /// Reads the files that `-f` flags name, and returns them as a `paths` option.
    pub fn add_paths(&mut self, paths: &[&str]) -> Result<Vec<String>> {
        // kapp-controller takes a marker for a step with documents, so it passes `-` in place of the fetched files.
        if let (["-"], Some(root)) = (paths, &self.relay.root) {
            self.tree = self.command.scope.tree(root)?;
            return Ok(vec![".".into()]);
        }
        self.reads_documents |= paths.contains(&"-");
        let mut add = |path: &str| self.command.scope.gather(&mut self.tree, path);
        paths.iter().map(|path| if *path == "-" { Ok("-".into()) } else { add(path) }).collect()
    }

    pub fn add_values(&mut self, paths: &[&str]) -> Result<()> {
        for path in paths {
            self.values.extend(self.command.scope.values(path, self.documents.as_ref())?);
        }
        Ok(())
    }

    /// The tenant of an old step with these options.
    pub async fn tenant(&self, options: Value) -> Result<Tenant<'a>> {
        let step = own_step(self.command, Stage::Template, 0, options);
        Tenant::new(self.command, vec![step], self.reconcile.clone()).await
    }

    /// Runs the tenant's one step.
    pub async fn run(&mut self, tenant: &mut Tenant<'_>) -> Result<Rendering> {
        // A step gets documents that it does not read too, so that the runner sees whether it loses them.
        let yaml = self.documents.take().filter(|yaml| self.reads_documents || !yaml.is_empty());
        let input = Rendering { tree: self.tree.clone(), yaml };
        tenant.find_sops_step(&input, &self.values).await?;

        let progress = Timed::new(&self.command.bridge.metrics, self.command.output);
        let mut pipeline = tenant.prepare(Stage::Template, &progress).await?;
        self.values.drain(..).try_for_each(|file| pipeline.add_values(None, file))?;
        let rendering = pipeline.template(input, None).await.map_err(|error| tenant.failed(error))?;
        tenant.remember(&pipeline);
        Ok(rendering)
    }

    /// Prints the documents of an old step.
    pub fn finish(self, documents: Option<Bytes>) -> Result<()> {
        let documents = documents.ok_or_else(|| Error::new("the function made no documents"))?;
        self.print(Some(documents))
    }

    /// Prints what the next step gets.
    pub fn print(self, documents: Option<Bytes>) -> Result<()> {
        let (command, line) = (self.command, self.relay.line(documents.as_ref())?);
        let stdout = command.bridge.reconciles.print(self.reconcile.as_deref(), &line, documents.unwrap_or_default());
        command.output.write(Stream::Stdout, stdout)
    }

    /// Runs an old step that needs nothing but its options, and prints its documents.
    pub async fn answer(mut self, options: Value) -> Result<()> {
        let mut tenant = self.tenant(options).await?;
        let rendering = self.run(&mut tenant).await?;
        self.finish(rendering.yaml)
    }
}
