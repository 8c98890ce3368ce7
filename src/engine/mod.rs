//! Turns events into ledger changes. No clock, socket or SQL.
