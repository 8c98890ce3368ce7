//! Turns a cluster's objects into events.
