//! Keeps facts, sums and positions, in one transaction.
