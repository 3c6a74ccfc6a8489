//! The helm template function.
