//! One command of a real tool, with all that it has read and made, so that pkgfn can run the same step later.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pkgfn_planner::reference_from_json;
use pkgfn_runner::SopsStep;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, Error, Result, Stage, Tree};

use crate::bridge::Bridge;
use crate::modes::Modes;
use crate::request::Request;
use crate::request::folders::REPOSITORY_NOTE;
use crate::request::invocation::{Invocation, Tool};
use crate::resolve::reconcile::Reconcile;
use crate::resolve::template::TemplateTask;

pub struct Snapshot {
    pub reconcile: Arc<Reconcile>,
    /// Its place in the reconcile. The fetch is 0.
    pub number: usize,
    pub invocation: Invocation,
    /// An error is one that pkgfn would have failed the step with.
    pub files: Result<Files>,
    pub has_succeeded: bool,
    pub stdout: Bytes,
    /// Of its inputs.
    pub digest: u64,
    /// About how much it holds.
    pub bytes: usize,
    /// How many deploys of the App the real kapp had begun.
    pub deploys: u64,
}

/// What a step has on disk.
pub enum Files {
    None,
    /// What the real vendir has fetched.
    Fetched(Tree),
    Template(Box<TemplateTask<'static>>),
}

pub fn stage(tool: Tool) -> Stage {
    match tool {
        Tool::Vendir => Stage::Fetch,
        Tool::Kapp => Stage::Deploy,
        Tool::Ytt | Tool::Kbld | Tool::Helm | Tool::Sops | Tool::Cue => Stage::Template,
    }
}

impl Snapshot {
    /// Reads a step's inputs while the real tool runs. It makes no request, and calls no function. `None` if the App has
    /// left `shadow`, or the host has not seen this reconcile's fetch.
    pub async fn begin(
        bridge: &Bridge,
        modes: &Modes,
        uid: &str,
        number: usize,
        invocation: Invocation,
    ) -> Option<Self> {
        let ((kind, metadata), stage) = (modes.subject(uid)?, stage(invocation.tool));
        let (reconcile, deploys) = modes.compared(uid, |compared| {
            match stage {
                Stage::Fetch => {
                    compared.reconcile = Some(Arc::new(Reconcile::new(&invocation.folder, kind, metadata)));
                    compared.trail = 0;
                }
                Stage::Deploy => compared.deploys += 1,
                _ => {}
            }
            // It holds Secrets, so it is kept no longer than it is needed.
            let reconcile = if stage == Stage::Deploy { compared.reconcile.take() } else { compared.reconcile.clone() };
            Some((reconcile?, compared.deploys))
        })??;
        let files = match Request::parse(&invocation) {
            Ok(Request::Template(request)) => {
                let task = Box::pin(bridge.resolver.shadow(&invocation, &reconcile).snapshot(request)).await;
                task.map(|task| Files::Template(Box::new(task)))
            }
            other => other.map(|_| Files::None),
        };
        let (has_succeeded, stdout, digest, bytes) = Default::default();
        Some(Self { reconcile, number, invocation, files, has_succeeded, stdout, digest, bytes, deploys })
    }

    pub fn uid(&self) -> &str {
        &self.reconcile.metadata.uid
    }

    pub fn stage(&self) -> Stage {
        stage(self.invocation.tool)
    }

    /// Takes the real tool's result. Returns whether it has read the step's files as they were when that had `ended`.
    pub fn end(
        &mut self,
        bridge: &Bridge,
        modes: &Modes,
        has_succeeded: bool,
        stdout: Bytes,
        ended: SystemTime,
    ) -> bool {
        (self.has_succeeded, self.stdout) = (has_succeeded, stdout);
        self.note_secrets();
        let mut is_as_left = true;
        if self.stage() == Stage::Fetch && has_succeeded && self.files.is_ok() {
            let tree = bridge.resolver.command(&self.invocation).scope.tree(".");
            is_as_left = tree.as_ref().is_ok_and(|tree| is_untouched(&self.invocation.folder, tree, ended));
            self.files = tree.map(|mut tree| {
                tree.remove(REPOSITORY_NOTE);
                Files::Fetched(tree)
            });
        }
        let mut digest = Digest::default();
        if let Err(error) = self.add_inputs(&mut digest) {
            self.files = Err(error);
        }
        let trail = modes.compared(self.uid(), |compared| {
            compared.reconcile.take_if(|_| !has_succeeded);
            let trail = compared.trail;
            // A large fetch can end here after later steps have.
            if self.stage() != Stage::Fetch {
                compared.trail = trail.rotate_left(1) ^ digest.hasher.finish();
            }
            trail
        });
        // A plan also takes the notes of the steps before it.
        (has_succeeded, trail.filter(|_| self.stage() == Stage::Deploy)).hash(&mut digest.hasher);
        (self.digest, self.bytes) = (digest.hasher.finish(), digest.bytes + self.stdout.len());
        is_as_left
    }

    /// A later step must keep these out of its messages, also when this one is not run again.
    fn note_secrets(&self) {
        let mut secrets = self.reconcile.secrets();
        match (&self.files, self.invocation.tool) {
            (_, Tool::Vendir) => {
                let objects = pkgfn_yaml::json::parse_all(&self.invocation.stdin).unwrap_or_default();
                let given = objects.iter().filter(|it| it["kind"] == "Secret").flat_map(reference_from_json);
                secrets.data.extend(given.flat_map(|secret| secret.data.into_values()));
            }
            (_, Tool::Sops) => {
                secrets.data.push(self.stdout.clone());
                secrets.sops = SopsStep::Present;
            }
            (Ok(Files::Template(task)), _) => {
                let Some(tenant) = task.work.tenant() else { return };
                secrets.data.extend(tenant.environment.references.data().cloned());
                // kapp-controller does not say which values came from a Secret.
                secrets.data.extend(tenant.app.steps.iter().flat_map(|step| &step.values).map(|it| it.data.clone()));
            }
            _ => {}
        }
    }

    /// Leaves out the names of kapp-controller's temporary folders, which are new each time.
    fn add_inputs(&self, digest: &mut Digest) -> Result<()> {
        let Invocation { tool, stdin, arguments, .. } = &self.invocation;
        tool.name().hash(&mut digest.hasher);
        digest.add(stdin);
        match self.files.as_ref().map_err(Error::clone)? {
            Files::Fetched(tree) => digest.add_tree(tree)?,
            Files::Template(task) => {
                digest.add_tree(&task.input.tree)?;
                let Some(tenant) = task.work.tenant() else { return Ok(()) };
                tenant.environment.references.data().for_each(|data| digest.add(data));
                for step in &tenant.app.steps {
                    digest.add(step.options.to_string().as_bytes());
                    step.values.iter().for_each(|file| digest.add(&file.data));
                }
            }
            Files::None => arguments.iter().filter(|it| !it.starts_with('/')).for_each(|it| digest.add(it.as_bytes())),
        }
        Ok(())
    }
}

/// Whether all of a tree that was read from `folder` is still there, and has not changed `since`. A file that went
/// before it could be read has changed the folder that held it.
fn is_untouched(folder: &Path, tree: &Tree, since: SystemTime) -> bool {
    let changed = |it: Metadata| UNIX_EPOCH + Duration::new(it.ctime().unsigned_abs(), it.ctime_nsec() as u32);
    let mut paths = tree.iter().map(|(path, _)| path).chain([""]);
    paths.all(|path| folder.join(path).symlink_metadata().is_ok_and(|it| changed(it) <= since))
}

#[derive(Default)]
struct Digest {
    hasher: DefaultHasher,
    bytes: usize,
}

impl Digest {
    fn add(&mut self, bytes: &[u8]) {
        bytes.hash(&mut self.hasher);
        self.bytes += bytes.len();
    }

    fn add_tree(&mut self, tree: &Tree) -> Result<()> {
        for (path, entry) in tree.iter() {
            self.add(path.as_bytes());
            match entry {
                Entry::File { content, .. } => self.bytes += std::io::copy(&mut content.reader(), self)? as usize,
                Entry::Link(target) => self.add(target.as_bytes()),
                Entry::Directory => {}
            }
        }
        Ok(())
    }
}

/// So that a large file is never in memory at once.
impl std::io::Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.hasher.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs, process, thread};

    use super::*;

    #[test]
    fn a_tree_that_lost_a_file_before_or_after_it_was_read_is_not_untouched() {
        let folder = env::temp_dir().join(format!("pkgfn-snapshot-{}", process::id()));
        fs::create_dir_all(folder.join("0/deep")).unwrap();
        ["0/a", "0/deep/b", "0/deep/c"].iter().for_each(|path| fs::write(folder.join(path), "").unwrap());
        let (ended, whole) = (SystemTime::now(), Tree::read_dir(&folder).unwrap());
        assert!(is_untouched(&folder, &whole, ended));
        // The clock of files is coarse.
        thread::sleep(Duration::from_millis(50));
        fs::remove_file(folder.join("0/deep/b")).unwrap();
        let found = [whole, Tree::read_dir(&folder).unwrap()].map(|tree| is_untouched(&folder, &tree, ended));
        fs::remove_dir_all(&folder).unwrap();
        assert_eq!(found, [false; 2]);
    }
}
