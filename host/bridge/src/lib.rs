//! Answers the commands that kapp-controller and kctrl run, by calling functions.
//!
//! A process that is run under a [`Tool`]'s name takes an [`Invocation`] of itself. It either has a [`Bridge`] of its
//! own answer that, or forwards it to the one in a long-lived [`host`] process. The bridge takes it through four
//! layers, and each imports only the one before it:
//!
//! 1. `request` reads the tool's command line into a typed request.
//! 2. `resolve` finds out which App and which steps that is, and gathers their input.
//! 3. `run` has the planner and the runner carry them out.
//! 4. `print` writes the result as the tool would.
//!
//! Where there is a host, each App has a mode. The host keeps those in `modes`, and [`answer`] gives the commands of an App
//! that is not in `pkgfn` to the real tools. For one in `shadow`, the host then compares pkgfn's results with theirs.
//!
//! A person at a shell runs these names too. [`Caller`] tells such a command from kapp-controller's and kctrl's, and
//! [`hand_over`] gives it to the real tool.

mod bridge;
mod caller;
mod client;
pub mod hand_over;
pub mod host;
mod modes;
mod print;
mod real_tool;
mod request;
mod resolve;
mod route;
mod run;
mod shadow;
mod wire;

pub use bridge::Bridge;
pub use caller::{Caller, is_from_a_step};
pub use client::host_socket;
pub use modes::DefaultMode;
pub use print::output::{Output, Stream};
pub use print::version::of_tool as tool_version;
pub use real_tool::replace_if_bound;
pub use request::invocation::{Invocation, Tool, is_under_kapp_controller};
pub use request::network::from_config as network_of_config;
pub use resolve::Directories;
pub use resolve::management_cluster::{Credentials, ManagementCluster};
pub use route::answer;
pub use run::requeue::IN_PROGRESS;
