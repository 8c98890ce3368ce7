//! The files under `deploy/`, checked by the tools that read them.
