//! An OCI registry client for package functions.
