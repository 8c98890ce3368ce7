//! Runs and jobs.
