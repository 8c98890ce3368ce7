//! Who may do what.

mod roles;

pub use roles::{Admin, Sender, Viewer};
