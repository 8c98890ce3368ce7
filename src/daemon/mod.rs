//! Starts and stops the daemon's parts.
