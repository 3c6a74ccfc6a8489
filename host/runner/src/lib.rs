//! Runs the fetch, template and deploy stages of a package.
