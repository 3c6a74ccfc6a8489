//! The ytt template function.
