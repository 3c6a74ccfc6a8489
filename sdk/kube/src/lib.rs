//! Kubernetes clients from a kubeconfig that a tenant may have written.
