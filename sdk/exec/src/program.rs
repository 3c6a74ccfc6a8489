//! A program and its declaration, as they lie on this machine.

use std::path::{Path, PathBuf};
use std::{env, fs};

use pkgfn_sandbox::Access;
use pkgfn_sdk::{Error, Result, ResultExt};

use crate::launch::{Launch, find};
use crate::manifest::{Format, Manifest, Stage};

const MANIFEST: &str = "function.yml";
const KRM_PREFIX: &str = "krm:";
/// Where an installed program has its own files, beside its `bin`.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "share", "pyvenv.cfg"];

/// A program that does a function's work.
#[derive(Clone)]
pub struct Program {
    pub(crate) manifest: Manifest,
    /// The function's folder, from the root.
    pub(crate) folder: PathBuf,
}

impl Program {
    /// Whether an address names a program, and not a server.
    pub fn is_address(address: &str) -> bool {
        // A host may be named `krm`.
        let is_krm = address.strip_prefix(KRM_PREFIX).is_some_and(|rest| rest.parse::<u16>().is_err());
        let is_path = ["/", "./", "../"].iter().any(|start| address.starts_with(start));
        is_krm || is_path || matches!(address, "." | "..") || address.contains('/') && !address.contains(':')
    }

    /// Takes a folder with a `function.yml`, that file, a program, or `krm:` and a KRM function's program. A program
    /// has the `function.yml` beside it if that names it.
    pub fn load(address: &str) -> Result<Self> {
        let krm = address.strip_prefix(KRM_PREFIX);
        let path = Path::new(krm.unwrap_or(address));
        let is_folder = fs::metadata(path).with_context(|| format!("reading {}", path.display()))?.is_dir();
        let file = path.file_name().filter(|_| !is_folder).map_or(MANIFEST.into(), |name| name.to_string_lossy());
        let shown = if is_folder { path.join(MANIFEST) } else { path.with_file_name(MANIFEST) };
        let mut folder = std::path::absolute(&shown)?;
        folder.pop();
        let declared = || {
            let text = fs::read(&shown).with_context(|| format!("reading {}", shown.display()))?;
            Manifest::parse(&shown.display().to_string(), &text)
        };
        let manifest = match (krm, file == MANIFEST) {
            (Some(_), true) => {
                let error = Error::new(format!("`{KRM_PREFIX}` must be followed by a program"));
                return Err(error.help(format_args!("in a {MANIFEST}, write `format: krm`")));
            }
            (Some(_), false) => Manifest::implied(&file, Format::Krm),
            (None, true) => declared()?,
            (None, false) => (shown.exists().then(declared).transpose()?)
                .filter(|manifest| manifest.own_program() == Some(&file))
                .unwrap_or_else(|| Manifest::implied(&file, Format::Yaml)),
        };
        Ok(Self { manifest, folder })
    }

    /// Makes it a fetch function, unless it says what it is.
    pub fn assume_fetch(&mut self) {
        if self.manifest.is_implied && self.manifest.format != Format::Krm {
            (self.manifest.stage, self.manifest.values) = (Stage::Fetch, false);
        }
    }

    /// Whether it is a fetch function.
    pub fn fetches(&self) -> bool {
        self.manifest.stage == Stage::Fetch
    }

    /// The function's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The files and folders that the function consists of, by their paths in its folder.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let manifest = (!self.manifest.is_implied).then_some(MANIFEST);
        manifest.into_iter().chain(self.own_program()).chain(self.manifest.files.iter().map(String::as_str))
    }

    /// The one among them that is started, unless that is a program of the system's.
    pub fn own_program(&self) -> Option<&str> {
        self.manifest.own_program()
    }

    /// What is started: a path, or a name on `PATH`.
    pub fn command(&self) -> String {
        self.own_program()
            .map_or_else(|| self.manifest.program.clone(), |own| self.folder.join(own).display().to_string())
    }

    /// Its `args`. One that names a file of its own gets that file's whole path, since the working folder is a package's.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = PathBuf> {
        self.manifest.args.iter().map(|argument| {
            let path = Path::new(argument.trim_start_matches("./"));
            let is_own = self.manifest.files.iter().any(|file| path.starts_with(file.trim_start_matches("./")));
            if is_own { self.folder.join(path) } else { argument.into() }
        })
    }

    /// The programs that it runs, if it lists them.
    pub fn tools(&self) -> Option<&[String]> {
        self.manifest.tools.as_deref()
    }

    /// What [`load`](Self::load) takes once the [`files`](Self::files) are in another folder.
    pub fn address_in(&self, folder: &str) -> String {
        match (self.own_program().filter(|_| self.manifest.is_implied), self.manifest.format) {
            (Some(file), Format::Krm) => format!("{KRM_PREFIX}{folder}/{file}"),
            (Some(file), _) => format!("{folder}/{file}"),
            (None, _) => folder.into(),
        }
    }

    /// Fails unless the program, its interpreter, its tools and its files are all here.
    pub fn check(&self) -> Result<()> {
        let tools = self.tools().unwrap_or_default().iter().filter_map(|tool| find(tool).err());
        let files =
            self.manifest.files.iter().filter_map(|file| {
                fs::metadata(self.folder.join(file)).with_context(|| format!("`files`: {file}")).err()
            });
        Error::check(Launch::of(&self.command()).err().into_iter().chain(tools).chain(files))
    }

    /// The program, its interpreter and its tools.
    fn programs(&self) -> Vec<PathBuf> {
        let launch = Launch::of(&self.command()).ok();
        let tools = self.tools().unwrap_or_default().iter().filter_map(|tool| find(tool).ok());
        let programs = launch.into_iter().flat_map(|launch| launch.interpreter.into_iter().chain([launch.file]));
        programs.chain(tools).filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// Those, and its own files.
    pub(crate) fn parts(&self) -> Vec<PathBuf> {
        self.files().map(|file| self.folder.join(file)).chain(self.programs()).collect()
    }

    /// What the program may read on a server: what its image has, wherever that is installed on this machine.
    pub(crate) fn access(&self, keys: Option<&Path>) -> Access {
        let programs = self.programs();
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path: Vec<_> = env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
        let bins = programs.iter().filter_map(|it| it.parent()).chain(on_path.iter().map(PathBuf::as_path));
        let prefixes = bins.filter(|bin| bin.ends_with("bin")).filter_map(Path::parent);
        let beside: Vec<_> = prefixes.flat_map(|prefix| BESIDE_BIN.map(|name| prefix.join(name))).collect();
        let own = self.files().map(|file| self.folder.join(file));
        Access::new(own.chain(programs).chain(on_path).chain(beside), keys)
    }
}
