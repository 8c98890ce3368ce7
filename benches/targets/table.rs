//! Figures beside their targets, as Markdown.

use std::fmt;

/// What a figure must reach, and the goal beyond that.
#[derive(Clone, Copy)]
pub struct Target {
    pub must: f64,
    pub goal: f64,
    /// With any space that goes before it.
    pub unit: &'static str,
}

impl Target {
    pub const PEAK_MEMORY: Target = Target { must: 256.0, goal: 128.0, unit: " MiB" };

    pub fn row(self, what: impl Into<String>, figure: f64, basis: String) -> Row {
        Row { what: what.into(), target: self, figure, basis }
    }

    fn more_is_better(self) -> bool {
        self.goal > self.must
    }

    fn verdict(self, figure: f64) -> &'static str {
        let reaches = |mark| if self.more_is_better() { figure >= mark } else { figure <= mark };
        match (reaches(self.must), reaches(self.goal)) {
            (true, true) => "met, goal too",
            (true, false) => "met",
            (false, _) => "**missed**",
        }
    }
}

pub struct Row {
    what: String,
    target: Target,
    figure: f64,
    /// The measurements that the figure comes from.
    basis: String,
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Row { what, target, figure, basis } = self;
        let Target { must, goal, unit } = target;
        let sign = if target.more_is_better() { '≥' } else { '≤' };
        let decimals = [100.0, 10.0].iter().filter(|limit| figure < limit).count();
        write!(out, "| {what} | {sign} {must}{unit} | {goal}{unit} | {figure:.decimals$}{unit} ")?;
        write!(out, "| {} | {basis} |", target.verdict(*figure))
    }
}

#[derive(Default)]
pub struct Table(Vec<Row>);

impl Table {
    /// Also shows it as progress, so that a failure further on does not lose it.
    pub fn add(&mut self, row: Row) {
        eprintln!("{row}");
        self.0.push(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "| what | target | goal | measured | verdict | from |")?;
        write!(out, "|---|---|---|---|---|---|")?;
        self.0.iter().try_for_each(|row| write!(out, "\n{row}"))
    }
}
