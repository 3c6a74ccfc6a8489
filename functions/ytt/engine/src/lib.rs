//! A template engine compatible with ytt.
