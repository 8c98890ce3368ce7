//! The listener inside real Spark.
