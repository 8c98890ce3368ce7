//! Queues events and commits them in groups.
