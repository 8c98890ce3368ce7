//! Simulated history and a live stream.
