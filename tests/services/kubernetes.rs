//! The watcher against a real Kubernetes API server.
