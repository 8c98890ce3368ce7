//! Checks that the contenders work out the same figures.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::files::Files;
use crate::harness::succeed;
use crate::options::Options;

/// The peers add floating-point numbers, and jobtab rounds each share to its unit of money.
const TOLERANCE: f64 = 1e-6;

#[derive(Deserialize)]
struct Run {
    namespace: String,
    job: String,
    run: String,
    cost: f64,
    read_ratio: f64,
}

/// What `jobtab report --json` prints, and a page of `/api/v1/runs`.
#[derive(Deserialize)]
struct Listing {
    runs: Vec<Run>,
    next: Option<String>,
}

/// Each run's cost and read ratio.
pub struct Costs(BTreeMap<String, Run>);

impl Costs {
    pub fn of_report(options: &Options, files: &Files) -> Costs {
        let report = succeed(options.jobtab().args(["report", "--json"]).args(&files.paths));
        Costs::of_runs(serde_json::from_str::<Listing>(&report).unwrap().runs)
    }

    pub fn of_daemon(server: &crate::server::Server) -> Costs {
        let (mut runs, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = server.get(&format!("/api/v1/runs?limit=1000{after}"));
            let page: Listing = serde_json::from_str(&page).unwrap();
            runs.extend(page.runs);
            cursor = page.next.map(|next| format!("&cursor={next}"));
        }
        Costs::of_runs(runs)
    }

    pub fn of_lines(text: &str) -> Costs {
        Costs::of_runs(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    fn of_runs(runs: Vec<Run>) -> Costs {
        let count = runs.len();
        let entry = |run: Run| (format!("{}/{}/{}", run.namespace, run.job, run.run), run);
        let costs = Costs(runs.into_iter().map(entry).collect());
        assert!(count > 0 && costs.0.len() == count, "there are no runs, or one is listed twice");
        costs
    }

    /// Stops the benchmark unless `peer` has the same runs, with the same costs and read ratios.
    pub fn check(&self, peer: &str, theirs: &Costs) {
        self.check_costs(peer, theirs);
        self.compare(peer, theirs, "read ratio", |run| run.read_ratio);
    }

    pub fn check_costs(&self, peer: &str, theirs: &Costs) {
        self.compare(peer, theirs, "cost", |run| run.cost);
    }

    fn compare(&self, peer: &str, theirs: &Costs, what: &str, figure: fn(&Run) -> f64) {
        assert!(self.0.keys().eq(theirs.0.keys()), "{peer} and `jobtab report` have other runs");
        for (name, run) in &self.0 {
            let (ours, theirs) = (figure(run), figure(&theirs.0[name]));
            let agree = (ours - theirs).abs() <= ours.abs() * TOLERANCE;
            assert!(agree, "the {what} of {name} is {ours} by `jobtab report`, {theirs} by {peer}");
        }
        eprintln!("{peer} agrees with `jobtab report` on the {what} of {} runs", self.0.len());
    }
}
