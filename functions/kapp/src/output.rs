//! What a call tells the user. It ends up in an App's status, so each sort of text has a budget.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use pkgfn_sdk::{Event, Reporter, ResourceId};

use crate::error::shorten;
use crate::object::Id;

const KIB: usize = 1024;
const LINE_BYTES: usize = 2 * KIB;
const WARNINGS: usize = 20;

pub struct Output {
    report: Reporter,
    is_empty: AtomicBool,
    lines: Budget,
    headings: Budget,
    pod_logs: Budget,
    diffs: Budget,
    /// The most that one diff may take.
    diff_bytes: usize,
    warnings: Mutex<HashSet<String>>,
}

struct Budget(AtomicUsize);

impl Budget {
    fn new(bytes: usize) -> Self {
        Self(AtomicUsize::new(bytes))
    }

    /// Takes `bytes`, or all that is left, and returns what there was before.
    fn spend(&self, bytes: usize) -> usize {
        self.0.update(Ordering::Relaxed, Ordering::Relaxed, |left| left.saturating_sub(bytes))
    }
}

impl Output {
    /// A `preview` is for a person to read before a deploy, and gets far more room for diffs.
    pub fn new(report: Reporter, preview: bool) -> Self {
        let (diffs, diff_bytes) = if preview { (16 * KIB * KIB, KIB * KIB) } else { (128 * KIB, 16 * KIB) };
        Self {
            report,
            is_empty: AtomicBool::new(true),
            lines: Budget::new(96 * KIB),
            headings: Budget::new(16 * KIB),
            pod_logs: Budget::new(64 * KIB),
            diffs: Budget::new(diffs),
            diff_bytes,
            warnings: Mutex::default(),
        }
    }

    pub fn line(&self, line: impl Display) {
        self.within(&self.lines, &line.to_string(), "further lines");
    }

    pub fn heading(&self, heading: impl Display) {
        self.within(&self.headings, &format!("---- {heading} ----"), "further progress");
    }

    /// A heading that is shown whatever came before.
    pub fn last_heading(&self, heading: impl Display) {
        self.report().info(format_args!("---- {heading} ----"));
    }

    pub fn pod_log(&self, line: impl Display) {
        self.within(&self.pod_logs, &line.to_string(), "further Pod logs");
    }

    pub fn has_room_for_pod_logs(&self) -> bool {
        self.pod_logs.spend(0) > 0
    }

    /// Shows each warning once.
    pub fn warn(&self, warning: impl Display) {
        let warning = shorten(&warning.to_string(), LINE_BYTES);
        let mut shown = self.warnings.lock();
        if shown.len() < WARNINGS && shown.insert(warning.clone()) {
            self.report().warn(warning);
        }
    }

    /// A warning that is part of a preview's result, and so is never left out.
    pub fn finding(&self, warning: impl Display) {
        self.report().warn(shorten(&warning.to_string(), self.diff_bytes));
    }

    /// As much of a diff as there is room for. With no room, it is not even made.
    pub fn diff(&self, make: impl FnOnce() -> String) -> String {
        let room = self.diffs.spend(0).min(self.diff_bytes);
        if room == 0 {
            return String::new();
        }
        let mut diff = make();
        self.diffs.spend(diff.len().min(room));
        if diff.len() > room {
            diff.truncate(diff[..diff.floor_char_boundary(room)].rfind('\n').map_or(0, |end| end + 1));
            diff.push_str("  ... (the rest is left out)\n");
        }
        diff
    }

    pub fn send(&self, event: Event) {
        self.report().send(event);
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty.load(Ordering::Relaxed)
    }

    fn report(&self) -> &Reporter {
        self.is_empty.store(false, Ordering::Relaxed);
        &self.report
    }

    fn within(&self, budget: &Budget, line: &str, what: &str) {
        let line = shorten(line, LINE_BYTES);
        match budget.spend(line.len() + 1) {
            0 => {}
            left if left > line.len() + 1 => self.report().info(line),
            _ => self.report().info(format_args!("({what} left out)")),
        }
    }
}

impl From<&Id> for ResourceId {
    fn from(id: &Id) -> Self {
        let Id { api_version, kind, namespace, name } = id.clone();
        Self { api_version, kind, namespace, name }
    }
}
