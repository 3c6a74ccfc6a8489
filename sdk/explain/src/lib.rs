//! How the built-in functions tell a comparison with Carvel what they correct and why they write.
//!
//! A host that compares names [`CAPABILITY`] in its calls. A function then gets an [`Explainer`], and sends each
//! [`Remark`] as a line of its log. No other host asks, so no App's status has such a line. A [`Correction`] is one of
//! the entries of `docs/compatibility.md`, and both sides name an object's [`fields`] alike.

mod correction;
pub mod fields;
mod remark;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use correction::Correction;
use pkgfn_sdk::{Context, Reporter};
pub use remark::{Applied, Cause, ObjectId, Operation, Remark, Write};

/// The host capability that asks for remarks.
pub const CAPABILITY: &str = "explain";

/// On an app's record: words for what kapp would harm if it took the app back. The applier writes it, and hosts read it.
pub const KAPP_WOULD_HARM: &str = "pkgfn.carvel.dev/kapp-would-harm";

/// A package decides how often a correction applies.
const MOST_CORRECTIONS: usize = 50;

/// Sends one call's remarks.
pub struct Explainer {
    report: Reporter,
    corrections: AtomicUsize,
}

impl Explainer {
    /// `None` unless the host has asked.
    pub fn of(context: &Context) -> Option<Self> {
        context.require(CAPABILITY).ok().map(|()| Self { report: context.report.clone(), corrections: 0.into() })
    }

    /// Says that the function has done something else than the Carvel tool would have.
    pub fn corrected(&self, applied: Applied) {
        if self.corrections.fetch_add(1, Ordering::Relaxed) < MOST_CORRECTIONS {
            self.say(&Remark::Corrected(applied));
        }
    }

    /// Sends any remark.
    pub fn say(&self, remark: &Remark) {
        self.report.send(remark.to_event());
    }
}
