//! The cost reports as CSV, read by real pandas.
