//! The deploy stage's progress in kapp's layout, which people and kctrl read in an App's status.

use std::fmt::Display;
use std::io::Write;
use std::mem;

use parking_lot::Mutex;
use pkgfn_planner::Step;
use pkgfn_runner::{Action, Progress, Update};
use pkgfn_sdk::proto::{change::Operation, log::Level};
use pkgfn_sdk::{Bytes, Change, Event, Resource, ResourceId};
use tabwriter::TabWriter;

use super::output::{Output, Stream};

/// An App's status shares etcd's 1.5 MB with its spec, and a stage may make many passes.
const MAX_BYTES: usize = 512 << 10;

pub struct Report<'a> {
    output: &'a Output,
    /// The app's name, in an inspect.
    inspected: Option<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Gathered until the step says something else, since a table needs all its rows.
    changes: Vec<Change>,
    resources: Vec<Resource>,
    has_table: bool,
    record: Option<Bytes>,
    printed: usize,
}

impl<'a> Report<'a> {
    pub fn start(output: &'a Output, server: &str, app: &str, action: &Action) -> Self {
        output.line(Stream::Stdout, format_args!("Target cluster '{server}'"));
        Self { output, inspected: matches!(action, Action::Inspect).then(|| app.into()), state: Mutex::default() }
    }

    /// What the applier last recorded about the app.
    pub fn record(&self) -> Option<Bytes> {
        self.state.lock().record.take()
    }

    pub fn succeeded(&self) {
        let mut state = self.state.lock();
        if !state.has_table {
            self.print_table(&mut state);
        }
        self.output.line(Stream::Stdout, "\nSucceeded");
    }

    fn print_table(&self, state: &mut State) {
        let text = match &self.inspected {
            Some(app) => resources(app, &mem::take(&mut state.resources)),
            None => changes(&mem::take(&mut state.changes)),
        };
        state.has_table = true;
        self.print(state, text);
    }

    fn print(&self, state: &mut State, mut text: String) {
        let Some(room) = MAX_BYTES.checked_sub(state.printed) else { return };
        state.printed += text.len() + 1;
        if text.len() >= room {
            text.truncate(text.floor_char_boundary(room));
            text.push_str("\n(further output left out)");
        }
        self.output.line(Stream::Stdout, text);
    }

    /// kapp-controller starts to show live status once it sees ` ---- applying `, with the space from this prefix.
    fn print_line(&self, state: &mut State, line: impl Display) {
        let time = jiff::Timestamp::now().strftime("%-I:%M:%S%p");
        self.print(state, if self.inspected.is_some() { line.to_string() } else { format!("{time}: {line}") });
    }
}

impl Progress for Report<'_> {
    fn update(&self, step: &Step, update: Update<'_>) {
        let state = &mut *self.state.lock();
        match update {
            Update::Event(Event::Change(change)) => return state.changes.push(change),
            Update::Event(Event::Resource(resource)) => return state.resources.push(resource),
            Update::Event(Event::Record(record)) => return state.record = Some(record),
            _ if state.changes.is_empty() && state.resources.is_empty() => {}
            _ => self.print_table(state),
        }
        match update {
            Update::Event(Event::Log(log)) if log.level() == Level::Warning => {
                self.print_line(state, format_args!("Warning: {}", log.message));
            }
            Update::Event(Event::Log(log)) => self.print_line(state, log.message),
            Update::Condition(it) => {
                self.print_line(state, format_args!("{step}: {} ({}): {}", it.r#type, it.reason, it.message));
            }
            _ => {}
        }
    }
}

fn changes(changes: &[Change]) -> String {
    let diffs = changes.iter().filter(|change| !change.diff.is_empty()).map(|change| {
        format!("\n@@ {} {} @@\n{}", change.operation(), change.resource.clone().unwrap_or_default(), change.diff)
    });
    let rows = changes.iter().map(|change| {
        let operation = Some(change.operation()).filter(|it| *it != Operation::Noop).map(|it| it.to_string());
        row(change.resource.as_ref(), &[&operation.unwrap_or_default(), &change.strategy, &change.wait])
    });
    let operations = [Operation::Create, Operation::Delete, Operation::Update, Operation::Noop, Operation::Exists];
    let operations =
        operations.map(|it| format!("{} {it}", changes.iter().filter(|change| change.operation() == it).count()));
    let [reconcile, delete] = ["reconcile", "delete"].map(|wait| changes.iter().filter(|it| it.wait == wait).count());
    format!(
        "{}\nChanges\n\n{}\nOp:      {}\nWait to: {reconcile} reconcile, {delete} delete, {} noop\n",
        diffs.collect::<String>(),
        table(&["Op", "Op st.", "Wait to"], rows),
        operations.join(", "),
        changes.len() - reconcile - delete,
    )
}

fn resources(app: &str, resources: &[Resource]) -> String {
    let rows = resources.iter().map(|it| row(it.id.as_ref(), &[&it.owner, &it.state, &it.message, &age(&it.created)]));
    format!(
        "\nResources in app '{app}'\n\n{}\nRs: Reconcile state\nRi: Reconcile information\n\n{} resources",
        table(&["Owner", "Rs", "Ri", "Age"], rows),
        resources.len(),
    )
}

/// The time since then, in its largest unit.
fn age(created: &str) -> String {
    let Ok(created) = created.parse::<jiff::Timestamp>() else { return String::new() };
    let seconds = jiff::Timestamp::now().duration_since(created).as_secs().max(0);
    let (size, unit) =
        [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|it| seconds >= it.0).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

fn row(id: Option<&ResourceId>, rest: &[&str]) -> Vec<String> {
    let id = id.cloned().unwrap_or_default();
    let namespace = if id.namespace.is_empty() { "(cluster)" } else { &id.namespace };
    let cells = [namespace, &id.name, &id.kind].into_iter().chain(rest.iter().copied());
    cells.map(|cell| if cell.is_empty() { "-".into() } else { cell.replace(['\n', '\t'], " ") }).collect()
}

fn table(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading: Vec<_> = ["Namespace", "Name", "Kind"].iter().chain(titles).map(|title| title.to_string()).collect();
    let mut table = TabWriter::new(Vec::new()).minwidth(0);
    // Writing to memory cannot fail.
    let _ = [heading].into_iter().chain(rows).try_for_each(|row| {
        // One long message must not pad every row, so no tab ends its cell.
        let cells: String =
            row.iter().map(|cell| [cell.as_str(), if cell.len() > 128 { "  " } else { "\t" }].concat()).collect();
        writeln!(table, "{}", cells.trim_end())
    });
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).into_owned()
}
