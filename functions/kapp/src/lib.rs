//! The kapp deploy function.
