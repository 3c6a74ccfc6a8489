//! A template engine compatible with ytt.

#![allow(dead_code, unused_imports)]

mod fragment;
mod modules;
mod structure;
mod tree;
