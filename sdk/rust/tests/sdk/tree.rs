//! Trees stay inside themselves, and survive the disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pkgfn_fixture::Folder;
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Bytes, Tree};
use pkgfn_wire::TreeExt;

use crate::support::assert_fails;

fn with_links(links: &[(&str, &str)]) -> Tree {
    let mut tree = Tree::default();
    tree.add_file("config/v2.yml", "two").unwrap();
    links.iter().for_each(|(path, target)| tree.insert(path, Entry::Link(target.to_string())).unwrap());
    tree
}

#[test]
fn paths_have_one_form() {
    assert_eq!(clean_path("/a/./b//../c/").unwrap(), "a/c");
    assert_eq!(clean_path(".").unwrap(), "");
    assert_fails(clean_path("a/../../b"), "leaves the tree");
    assert_fails(clean_path("a\0"), "NUL");
}

#[test]
fn links_are_followed_as_the_kernel_follows_them() {
    let tree = with_links(&[("config/current.yml", "v2.yml"), ("a/b/up", "../../config"), ("dangling", "gone")]);
    tree.check_links().unwrap();
    assert_eq!(tree.read("a/b/up/current.yml").unwrap(), "two");
    assert_fails(with_links(&[("out", "../x")]).check_links(), "`out` leaves the tree");
    assert_fails(with_links(&[("one", "two"), ("two", "one")]).check_links(), "loops");
    // Each is inside when read as text.
    assert_fails(with_links(&[("a/root", ".."), ("out", "a/root/..")]).check_links(), "`out` leaves the tree");
    assert_fails(with_links(&[("a/link", "../config")]).subtree("a").unwrap().check_links(), "`link` leaves");
}

#[test]
fn a_file_replaces_a_folder_and_only_that_folder() {
    let mut tree = with_links(&[]);
    ["config.yml", "config0", "config-b/c"].iter().for_each(|path| tree.add_file(path, "").unwrap());
    let paths = |entries: Vec<(&str, &Entry)>| entries.iter().map(|(path, _)| *path).collect::<Vec<_>>().join(" ");
    assert_eq!(paths(tree.iter().collect()), "config config-b config-b/c config.yml config/v2.yml config0");
    tree.add_file("config", "").unwrap();
    assert_eq!(paths(tree.iter().collect()), "config config-b config-b/c config.yml config0");
}

#[test]
fn a_folder_keeps_modes_and_links() {
    let mut tree = with_links(&[("config/current.yml", "v2.yml")]);
    tree.insert("bin/check", Entry::File { content: Bytes::from("#!/bin/sh").into(), mode: 0o755 }).unwrap();
    let folder = Folder::new();
    tree.write_to(folder.path()).unwrap();
    assert_eq!(fs::metadata(folder.join("bin/check")).unwrap().permissions().mode() & 0o777, 0o755);
    folder.write(".git/HEAD", "passed over");
    assert_eq!(format!("{:?}", Tree::read_dir(folder.path()).unwrap()), format!("{tree:?}"));
    assert_fails(tree.write_to(folder.path()), "exists");
}

#[test]
fn a_listed_file_is_read_when_it_is_needed_and_only_as_it_was() {
    let (folder, outside) = (Folder::new(), Folder::new());
    for name in ["same", "grown", "gone", "swapped"] {
        folder.write(name, "one");
    }
    folder.write("log", "");
    outside.write("secret", "two");
    let tree = Tree::list_dir(folder.path()).unwrap();
    assert_eq!(format!("{:?}", Tree::read_dir(folder.path()).unwrap()), format!("{tree:?}"));

    for name in ["grown", "log"] {
        folder.write(name, "one more");
    }
    ["gone", "swapped"].iter().for_each(|name| fs::remove_file(folder.join(name)).unwrap());
    std::os::unix::fs::symlink(outside.join("secret"), folder.join("swapped")).unwrap();
    assert_eq!(tree.read("same").unwrap(), "one");
    assert_eq!(tree.read("log").unwrap(), "");
    assert_fails(tree.read("grown"), "grown: it has changed");
    assert_fails(tree.read("swapped"), "swapped: it has changed");
    assert_fails(tree.read("gone"), "gone: No such file");
}
