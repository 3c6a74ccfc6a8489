//! Changes and resources as text: tables and diffs.

use std::io::Write;

use console::style;
use pkgfn_sdk::proto::change::Operation;
use pkgfn_sdk::{Change, Resource, ResourceId};
use tabwriter::TabWriter;

/// Whether a change writes to the cluster.
pub fn is_write(change: &Change) -> bool {
    !matches!(change.operation(), Operation::Noop | Operation::Exists)
}

/// One change's diff under a heading, in colour on a terminal.
pub fn diff(change: &Change) -> String {
    let heading = format!("@@ {} {} @@", change.operation(), change.resource.clone().unwrap_or_default());
    let lines = change.diff.lines().map(printable).map(|line| match line.chars().next() {
        Some('+') => format!("{}\n", style(line).green()),
        Some('-') => format!("{}\n", style(line).red()),
        _ => format!("{line}\n"),
    });
    format!("{}\n{}", style(printable(&heading)).bold(), lines.collect::<String>())
}

/// A row for each change, and how many there are of each kind.
pub fn changes(changes: &[Change]) -> String {
    let rows = changes.iter().map(|change| {
        let operation = style(change.operation());
        let operation = match change.operation() {
            Operation::Create => operation.green(),
            Operation::Update => operation.yellow(),
            Operation::Delete => operation.red(),
            _ => operation,
        };
        row(change.resource.as_ref(), [operation.to_string(), printable(&change.strategy), printable(&change.wait)])
    });
    let count = |operation| changes.iter().filter(|change| change.operation() == operation).count();
    let (created, updated, deleted) = (count(Operation::Create), count(Operation::Update), count(Operation::Delete));
    let table = table(["Namespace", "Name", "Kind", "Operation", "Strategy", "Wait to"], rows);
    format!("{table}\n{created} to create, {updated} to update, {deleted} to delete\n")
}

/// A row for each resource.
pub fn resources(resources: &[Resource]) -> String {
    let rows = resources.iter().map(|resource| {
        let state = style(printable(&resource.state));
        let state = match resource.state.as_str() {
            "ok" => state.green(),
            "fail" => state.red(),
            _ => state.yellow(),
        };
        row(resource.id.as_ref(), [printable(&resource.owner), state.to_string(), printable(&resource.message)])
    });
    let table = table(["Namespace", "Name", "Kind", "Owner", "State", "Message"], rows);
    format!("{table}\n{} resources\n", resources.len())
}

/// Drops control characters, so that a package's text cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().filter(|letter| !letter.is_control() || matches!(letter, '\n' | '\t')).collect()
}

fn row(id: Option<&ResourceId>, [a, b, c]: [String; 3]) -> [String; 6] {
    let id = id.cloned().unwrap_or_default();
    let namespace = if id.namespace.is_empty() { "(cluster)" } else { &id.namespace };
    [printable(namespace), printable(&id.name), printable(&id.kind), a, b, c]
}

/// Lines up columns. An empty cell shows as `-`.
pub fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let heading = heading.map(|title| style(title).bold().to_string());
    let rows =
        rows.map(|row| row.map(|cell| if cell.is_empty() { "-".into() } else { cell.replace(['\n', '\t'], " ") }));
    let mut table = TabWriter::new(Vec::new()).minwidth(0).ansi(true);
    // Writing to memory cannot fail.
    let _ = [heading].into_iter().chain(rows).try_for_each(|row| writeln!(table, "{}", row.join("\t")));
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).into_owned()
}
