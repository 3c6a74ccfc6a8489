//! The sops template function.
