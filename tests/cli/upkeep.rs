//! Backups, and forgetting a run.
