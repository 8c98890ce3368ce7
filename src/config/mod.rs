//! Settings from the file, the environment and flags.
