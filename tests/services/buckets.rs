//! Following logs in a real S3 server.
