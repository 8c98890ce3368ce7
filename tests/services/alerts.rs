//! Alerts on their way to a real Alertmanager.
