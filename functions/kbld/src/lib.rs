//! The kbld template function.
