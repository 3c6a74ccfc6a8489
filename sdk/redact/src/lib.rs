//! Hides the values of Secrets in messages, however they are encoded.
//!
//! [`Values`] takes a Secret's data apart into what a message could quote. A [`Redactor`] then looks for those in each
//! of a message's [`readings()`]. Decoding the message, and not encoding the values, covers every dialect of an encoding
//! and one encoding inside another, at a cost that does not grow with the Secrets. [`hide_credentials`] does the same
//! for the passwords and tokens in URLs.

mod readings;
mod redactor;
#[cfg(test)]
mod tests;
mod urls;
mod values;

pub use readings::{Reading, readings};
pub use redactor::{HIDDEN, Redactor};
pub use urls::{credentials_in, hide_credentials};
pub use values::{Values, looks_random, secret_data};
