//! The time and memory that a process takes, and statistics of such figures.

use std::process::Command;
use std::time::Instant;

use crate::harness::succeed;

/// Linux gives CPU time in hundredths of a second, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

impl Usage {
    /// Runs a command that must succeed, under GNU time.
    pub fn of_command(command: &Command) -> Usage {
        let record = tempfile::NamedTempFile::new().unwrap();
        let mut timed = Command::new("time");
        timed.args(["--format", "%U %S %M", "--output"]).arg(record.path());
        timed.arg(command.get_program()).args(command.get_args());
        for (name, _) in command.get_envs().filter(|(_, value)| value.is_none()) {
            timed.env_remove(name);
        }
        let started = Instant::now();
        succeed(&mut timed);
        let seconds = started.elapsed().as_secs_f64();
        let figures = numbers(&std::fs::read_to_string(record.path()).unwrap());
        Usage { seconds, cpu_seconds: figures[0] + figures[1], peak_mib: figures[2] / 1024.0 }
    }

    /// What a running process has taken so far.
    pub fn of_process(id: u32, started: Instant) -> Usage {
        let seconds = started.elapsed().as_secs_f64();
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
        let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
        let ticks: f64 = after_name.skip(11).take(2).map(|n| n.parse::<f64>().unwrap()).sum();
        let peak = proc_field(&format!("{id}/status"), "VmHWM").expect("the process still runs");
        let peak_mib = numbers(&peak)[0] / 1024.0;
        Usage { seconds, cpu_seconds: ticks / TICKS_PER_SECOND, peak_mib }
    }

    /// The median of each figure.
    pub fn median(turns: &[Usage]) -> Usage {
        Usage {
            seconds: median(turns.iter().map(|turn| turn.seconds)),
            cpu_seconds: median(turns.iter().map(|turn| turn.cpu_seconds)),
            peak_mib: median(turns.iter().map(|turn| turn.peak_mib)),
        }
    }

    /// Shows one turn as progress.
    pub fn shown(self, name: &str) -> Usage {
        let Usage { seconds, cpu_seconds, peak_mib } = self;
        eprintln!("{name}: {seconds:.2} s, {cpu_seconds:.2} CPU-s, {peak_mib:.0} MiB");
        self
    }
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

/// The value in the first line `name: value` of a file under /proc.
pub fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(format!("/proc/{file}")).ok()?;
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

/// By nearest rank.
pub fn percentile(percent: usize, values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    assert!(!values.is_empty(), "nothing was measured");
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(50, values)
}
