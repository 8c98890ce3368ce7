//! What a host costs an hour, and where that figure comes from.
