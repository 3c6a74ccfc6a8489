//! The cue template function.
