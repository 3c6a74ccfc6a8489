//! The gRPC contract between a pkgfn host and a function.
