//! What Prometheus scrapes.

use crate::support::history::{DAY, GB, HOUR, MINUTE, SimpleRun, regression, this_minute};
use crate::support::{Daemon, metric, wait_until};

#[test]
fn a_job_has_its_costs_its_last_run_and_its_ratio() {
    let daemon = Daemon::start("", &[]);
    daemon.post_events(&regression(this_minute() - 2 * HOUR));
    wait_until("the alert", || daemon.metric("jobtab_job_read_ratio_doubled", &[]) == Some(1.0));
    let text = daemon.get("/metrics");
    let job = |name: &str, label: &[(&str, &str)]| {
        let labels = [&[("namespace", "ads"), ("job_name", "clicks")], label].concat();
        metric(&text, &format!("jobtab_job_{name}"), &labels)
    };
    // Fourteen runs at 2.00 and one at 12.00.
    assert_eq!(job("cost", &[("window", "month")]), Some(40.0));
    assert_eq!(job("cost", &[("window", "day")]), Some(12.0));
    assert_eq!(job("reserved_cost", &[("window", "day")]), Some(12.0));
    assert_eq!(job("wasted_cost", &[("window", "day")]), Some(0.0));
    assert_eq!(job("last_run_cost", &[]), Some(12.0));
    assert_eq!(job("last_run_input_bytes", &[]), Some(400.0 * GB as f64));
    assert_eq!(job("last_run_held_core_seconds", &[]), Some(4.0 * 12.0 * 60.0));
    assert_eq!(job("last_run_output_bytes", &[]), Some(GB as f64));
    assert_eq!(job("last_run_shuffle_bytes", &[]), None, "never reported, so not 0");
    assert_eq!(job("read_ratio", &[("basis", "output_bytes")]), Some(400.0));
    assert_eq!(job("read_ratio_baseline", &[("basis", "output_bytes")]), Some(10.0));
    assert_eq!(job("cost_doubled", &[]), Some(0.0));
    let namespace = [("namespace", "ads"), ("window", "month")];
    assert_eq!(metric(&text, "jobtab_namespace_cost", &namespace), Some(40.0));
    assert_eq!(metric(&text, "jobtab_info", &[("currency", "USD")]), Some(1.0));
    let accepted = [("source", "http"), ("outcome", "accepted")];
    assert_eq!(metric(&text, "jobtab_events_total", &accepted), Some(15.0 * 5.0));
}

#[test]
fn a_new_job_is_in_the_first_scrape_after_its_post() {
    let daemon = Daemon::start("", &[]);
    for job in ["a", "b", "c", "d", "e"] {
        let run = SimpleRun { job: job.into(), ..SimpleRun::new(1, this_minute() - HOUR) };
        daemon.post_events(&run.lines());
        let labels = [("job_name", job), ("window", "day")];
        assert_eq!(daemon.metric("jobtab_job_cost", &labels), Some(2.0), "{job}");
    }
}

#[test]
fn a_running_job_shows_what_it_costs_an_hour() {
    let daemon = Daemon::start("", &[]);
    let run = SimpleRun { minutes: 5, ..SimpleRun::new(1, this_minute() - MINUTE) };
    daemon.post_events(&run.lines().lines().take(3).collect::<Vec<_>>().join("\n"));
    wait_until("the rate", || daemon.metric("jobtab_job_cost_per_hour", &[]) == Some(60.0));
    assert_eq!(daemon.metric("jobtab_open_spans", &[]), Some(1.0));
    assert_eq!(daemon.metric("jobtab_job_last_run_cost", &[]), None);
}

#[test]
fn past_the_limit_the_cheapest_are_summed_but_a_firing_job_stays() {
    let daemon = Daemon::start("metrics.max_jobs = 2", &[]);
    let end = this_minute() - 2 * HOUR;
    let job = |(name, minutes, end): (&str, i64, i64)| {
        SimpleRun { job: name.to_owned(), minutes, ..SimpleRun::new(1, end) }.lines()
    };
    let jobs = [
        ("a", 90, end),
        ("b", 80, end),
        ("c", 70, end),
        ("d", 60, end),
        ("old", 99, end - 36 * DAY),
    ];
    daemon.post_events(&(jobs.map(job).concat() + &regression(end)));
    wait_until("the alert", || daemon.metric("jobtab_job_read_ratio_doubled", &[]) == Some(1.0));

    let text = daemon.get("/metrics");
    let cost = |job| metric(&text, "jobtab_job_cost", &[("job_name", job), ("window", "month")]);
    let costs = ["a", "b", "c", "d", "clicks", "(other)"].map(cost);
    assert_eq!(costs, [Some(90.0), Some(80.0), None, None, Some(40.0), Some(130.0)]);
    assert!(!text.contains("\"old\""), "a job that has been silent for 35 days is still exported");
}

#[test]
fn quotes_and_newlines_in_a_name_stay_inside_its_label() {
    let daemon = Daemon::start("", &[]);
    let run = SimpleRun { job: "a\"} 1\nup{\\".into(), ..SimpleRun::new(1, this_minute() - HOUR) };
    daemon.post_events(&run.lines());
    let escaped = [("job_name", r#"a\"} 1\nup{\\"#)];
    wait_until("the job", || daemon.metric("jobtab_job_last_run_cost", &escaped) == Some(2.0));
}
