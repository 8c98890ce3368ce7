//! The alerts, firing and past.

use maud::html;

use crate::alert::Alert;
use crate::http::ApiError;
use crate::pages::parts::table::Listing;
use crate::pages::parts::{self, alert, heading, nothing, panel};
use crate::pages::{Address, Page, Visit};

const BANNERS: usize = 10;

pub fn alerts(visit: &Visit) -> Result<Page, ApiError> {
    let searched = |one: &Alert| {
        let state = if one.resolved_at.is_some() { "resolved" } else { "firing" };
        format!("{}/{} {} {state}", one.namespace, one.job, one.name)
    };
    let listing = Listing::new(
        visit,
        "alerts",
        alert::columns(visit, true),
        "-began",
        visit.alerts(),
        searched,
    )?;
    let firing = visit.firing();
    let about = html! {
        "A job alerts when it reads " (visit.app.config.alerts.factor)
        "× as much for the same result as a week before, or costs that much more. "
        @if firing.len() > BANNERS { (firing.len()) " are firing; these are the dearest." }
    };
    let body = html! {
        (heading(html! {}, "Alerts", about, html! {}))
        @if visit.jobs().next().is_none() {
            (parts::first_steps(visit))
        } @else {
            @for one in firing.iter().take(BANNERS) { (alert::banner(visit, one)) }
            @if firing.is_empty() {
                section.panel { (nothing(html! { "Nothing is firing. " a href=(Address::new("jobs")) { "Jobs" } " says which are watched." })) }
            }
            (panel("alerts", "History", listing.search(), html! { (listing) }))
        }
    };
    Ok(Page::new("Alerts", body))
}
