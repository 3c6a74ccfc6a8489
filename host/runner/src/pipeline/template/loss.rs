//! No step throws objects away without having read them, since a deploy would then prune them.

use std::collections::BTreeMap;

use pkgfn_planner::Reads;
use pkgfn_sdk::{Error, Result};

use crate::pipeline::stream;

/// Checks a step's documents against those that it was given.
pub fn check_documents(reads: Reads, before: &[u8], after: &[u8]) -> Result<()> {
    let help = match reads {
        Reads::Documents => return Ok(()),
        // One object can be meant as values. Several documents are merged into one, which leaves no object whole.
        Reads::Values if stream::documents(before).flat_map(stream::parse).nth(1).is_none() => return Ok(()),
        Reads::Values => "let the previous step make only values, and add the objects in a later step",
        Reads::Nothing { could: true } => "add `-` to its `paths`, or remove the previous step",
        Reads::Nothing { could: false } => {
            r#"make this the first step, and add the objects after it, as with `ytt: {paths: ["-", FOLDER]}`"#
        }
    };
    let Some(lost) = lost(before, after) else { return Ok(()) };
    Err(Error::new(format!("this step would throw away the previous step's {lost}")).help(help))
}

/// Checks a file that a step has written over another.
pub fn check_file(path: &str, before: &[u8], after: &[u8]) -> Result<()> {
    let Some(lost) = lost(before, after) else { return Ok(()) };
    Err(Error::new(format!("this step would write over a fetched file, and so throw away its {lost}"))
        .at(path, 0)
        .help("rename that file, or remove it"))
}

/// Names the objects that are gone. A step that renders the same files again loses nothing.
fn lost(before: &[u8], after: &[u8]) -> Option<String> {
    let before: Vec<_> = stream::objects(before).collect();
    before.first()?;
    // It may put them in another namespace, so they are counted by kind and name.
    let mut kept = BTreeMap::<_, isize>::new();
    stream::objects(after).for_each(|id| *kept.entry((id.kind, id.name)).or_default() += 1);
    let mut lost = before.into_iter().filter(|id| {
        let left = kept.entry((id.kind.clone(), id.name.clone())).or_default();
        *left -= 1;
        *left < 0
    });
    let (first, more) = (lost.next()?, lost.count());
    let more = if more == 0 { String::new() } else { format!(" and {more} more") };
    Some(format!("{} `{}`{more}", first.kind, first.name))
}
