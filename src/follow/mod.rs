//! Watches folders and buckets for new and growing logs.
