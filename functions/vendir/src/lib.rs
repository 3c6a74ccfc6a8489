//! The vendir fetch function.
