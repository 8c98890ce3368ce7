//! Reads events from Kafka, and writes them to it.
