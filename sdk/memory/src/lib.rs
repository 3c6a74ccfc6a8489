//! One memory budget for all the calls of a server.
//!
//! The server has a [`Budget`], and opens an [`Account`] for each call. Code that is about to allocate much takes a
//! [`Reservation`], which waits for room, or is [`Refused`] if no call may have that much. It finds the account through
//! its thread, so that a parser or an interpreter deep inside a function counts without being handed anything. Outside
//! a call nothing is limited.

mod account;
mod ledger;
mod reservation;
mod sizes;

pub use account::{Account, Budget, Refused, Watcher};
pub use reservation::{Reservation, keep};
pub use sizes::parsed_size;
