//! The metrics and the shipped rules, checked by `promtool`.
