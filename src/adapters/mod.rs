//! Turns files, and other engines' logs, into events.

pub mod deliver;
pub mod files;
mod format;
pub mod import;
pub mod into_ledger;
mod lines;
pub mod nextflow;
pub mod run;
pub mod spark;

/// Where JSON went wrong, without the value that the parser would quote: logs hold secrets.
fn unquoted(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let problem = match text.split_once(" at line ") {
        Some((problem, _)) if !error.is_data() || problem.starts_with("missing field") => problem,
        _ => "a value of the wrong kind",
    };
    format!("{problem} at column {}", error.column())
}
