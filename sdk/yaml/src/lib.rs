//! YAML as the Carvel tools read and write it.
