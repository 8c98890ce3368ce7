//! Events from a real Kafka broker.
