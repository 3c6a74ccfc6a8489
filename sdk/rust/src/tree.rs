//! A tree of files that cannot reach outside itself.
//!
//! A tree is a value, not a folder: steps pass it on without touching the disk, and large content waits in unnamed
//! temporary files. [`Tree::write_to`] makes a real folder for a program that needs one.

/// ```
/// use pkgfn_sdk::{Bytes, tree::Content};
///
/// let content = Content::from(Bytes::from("kind: Service"));
/// assert_eq!(content.len(), 13);
/// assert_eq!(content.bytes()?, "kind: Service");
/// assert_eq!(std::io::read_to_string(content.reader())?, "kind: Service");
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
pub use pkgfn_wire::tree::Content;
/// ```
/// use pkgfn_sdk::tree::{Entry, Tree};
///
/// let mut tree = Tree::default();
/// tree.add_file("v2/app.yml", "kind: Service")?;
/// tree.insert("current", Entry::Link("v2".into()))?;
/// assert_eq!(tree.read("current/app.yml")?, "kind: Service");
///
/// tree.insert("outside", Entry::Link("../secrets".into()))?;
/// assert!(tree.check_links().is_err());
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
pub use pkgfn_wire::tree::Entry;
/// ```
/// use std::io::Read;
///
/// use pkgfn_sdk::tree::{Entry, Spool, Tree};
///
/// let (mut tree, mut spool) = (Tree::default(), Spool::default());
/// let download = std::io::repeat(b'a').take(1000);
/// tree.insert("large.txt", Entry::File { content: spool.add(download)?, mode: 0o644 })?;
/// assert_eq!(tree.read("large.txt")?.len(), 1000);
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
pub use pkgfn_wire::tree::Spool;
/// ```
/// use pkgfn_sdk::Tree;
///
/// let mut tree = Tree::default();
/// tree.add_file("config/app.yml", "kind: Service")?;
/// tree.add_file("README.md", "# Shop")?;
/// let paths: Vec<_> = tree.iter().map(|(path, _)| path).collect();
/// assert_eq!(paths, ["README.md", "config", "config/app.yml"]);
/// assert_eq!(tree.subtree("config")?.read("app.yml")?, "kind: Service");
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
pub use pkgfn_wire::tree::Tree;
/// ```
/// use pkgfn_sdk::tree::clean_path;
///
/// assert_eq!(clean_path("./config//dev/../app.yml")?, "config/app.yml");
/// assert!(clean_path("../app.yml").is_err());
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
pub use pkgfn_wire::tree::clean_path;
