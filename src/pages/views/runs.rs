//! The latest runs of all jobs.

use maud::html;

use crate::http::ApiError;
use crate::pages::parts::table::{self, PAGE_ROWS};
use crate::pages::parts::{self, heading, panel};
use crate::pages::{Page, Visit};
use crate::report::runs::{RunFilter, parse_cursor};

pub fn runs(visit: &Visit) -> Result<Page, ApiError> {
    let here = &visit.here;
    let namespaces = visit.viewer.namespaces().map(|all| all.iter().map(String::as_str).collect());
    let filter = RunFilter { namespaces, job: None, run: here.get("q") };
    let before = visit.cursor(parse_cursor)?;
    let page = filter.page(&visit.snapshot, before, PAGE_ROWS)?;
    let body = html! {
        (heading(html! {}, "Runs", html! {}, html! {}))
        @if page.runs.is_empty() && filter.run.is_none() && before.is_none() {
            (parts::first_steps(visit))
        } @else {
            (panel("runs", "Newest first", table::search(here, "Exact run name"), html! {
                @if page.runs.is_empty() { (table::no_match(here, "runs")) } @else { (parts::run::list(visit, &page.runs, true)) }
                (table::cursor_pager(here, page.next.as_deref(), ["Newest", "Older"]))
            }))
        }
    };
    Ok(Page::new("Runs", body))
}
