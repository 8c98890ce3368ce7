//! A busy fleet: in each wave, every host serves one run with workers and one without.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use fastrand::Rng;
use rayon::prelude::*;

use super::{GIB, HOUR_MS, Load, MIB, MINUTE_MS, SECOND_MS, Sheet, machine_fields, run_fields};

const WAVE_MS: i64 = 10 * MINUTE_MS;
const REPORT_PERIOD_MS: i64 = 10 * SECOND_MS;
const HOSTS_PER_RUN: usize = 20;
const LANES_PER_HOST: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Fleet {
    pub hosts: usize,
    /// Each is ten minutes long, with some 375 events a host.
    pub waves: i64,
    pub start: i64,
    /// Every wave has new hosts.
    pub replaces_hosts: bool,
    /// The share of events that arrive an hour after their time.
    pub late_share: f64,
}

impl Fleet {
    /// It starts two hours before the end of March 2025, so longer loads cross a day and a month.
    pub const STANDARD: Fleet = Fleet {
        hosts: 1000,
        waves: 9,
        start: 1_743_458_400_000,
        replaces_hosts: false,
        late_share: 0.0,
    };

    pub fn end(&self) -> i64 {
        self.start + self.waves * WAVE_MS
    }

    pub fn ending_at(self, end: i64) -> Fleet {
        Fleet { start: end - self.waves * WAVE_MS, ..self }
    }

    fn wave(&self, number: i64) -> Sheet {
        let start = self.start + number * WAVE_MS;
        let end = start + WAVE_MS;
        let mut wave = Wave { sheet: Sheet::default(), random: Rng::with_seed(number as u64), end };
        let generation = if self.replaces_hosts { number } else { 0 };
        let address = |host| format!("10-{generation}-{}-{}", host / 250, host % 250);
        let mut hosts: Vec<String> = (0..self.hosts).map(address).collect();

        for host in hosts.iter().filter(|_| self.replaces_hosts || number == 0) {
            let machine = machine_fields(&mut wave.random);
            wave.sheet.add("host_up", start, format_args!(r#""host":"ip-{host}",{machine}"#));
        }
        for has_workers in [true, false] {
            wave.random.shuffle(&mut hosts);
            for (index, hosts) in hosts.chunks(HOSTS_PER_RUN).enumerate() {
                let job = wave.random.u32(..1000) * 2 + u32::from(has_workers);
                let name = format_args!("{}-{}", start / SECOND_MS, index * HOSTS_PER_RUN);
                wave.run(&run_fields(job, name), hosts, has_workers);
            }
        }
        for host in hosts.iter().filter(|_| self.replaces_hosts || end == self.end()) {
            wave.sheet.add("host_down", end, format_args!(r#""host":"ip-{host}""#));
        }
        wave.sheet.sorted()
    }
}

impl Load for Fleet {
    fn emit(&self, each: &mut dyn FnMut(i64, &str)) {
        let (mut random, mut delayed) = (Rng::with_seed(u64::MAX), VecDeque::new());
        let mut deliver = |ts: i64, line: &str| {
            let is_due = |(late, _): &mut (i64, String)| *late + HOUR_MS <= ts;
            while let Some((late, line)) = delayed.pop_front_if(is_due) {
                each(late, &line);
            }
            if random.f64() < self.late_share {
                delayed.push_back((ts, line.to_owned()));
            } else {
                each(ts, line);
            }
        };
        let numbers: Vec<i64> = (0..self.waves).collect();
        for numbers in numbers.chunks(rayon::current_num_threads().min(8)) {
            let waves: Vec<Sheet> = numbers.par_iter().map(|number| self.wave(*number)).collect();
            waves.iter().for_each(|wave| wave.emit(&mut deliver));
        }
        delayed.iter().for_each(|(ts, line)| each(*ts, line));
    }
}

struct Wave {
    sheet: Sheet,
    random: Rng,
    end: i64,
}

impl Wave {
    fn run(&mut self, run: &str, hosts: &[String], has_workers: bool) {
        let start = self.end - WAVE_MS;
        self.sheet.add("run_start", start, format_args!("{run}"));
        for host in hosts {
            let arrival = start + self.random.i64(0..20 * SECOND_MS);
            let mut place = format!(r#"{run},"host":"ip-{host}""#);
            if has_workers {
                place += &format!(r#","worker":"exec-{host}""#);
                self.worker(&place, arrival);
            }
            for lane in 0..LANES_PER_HOST {
                self.lane(&format!(r#"{place},"task":"{host}.{lane}"#), arrival, has_workers);
            }
        }
        self.sheet.add("run_end", self.end, format_args!(r#"{run},"status":"succeeded""#));
    }

    fn worker(&mut self, worker: &str, start: i64) {
        let held = 8 * GIB;
        let fields = format_args!(r#"{worker},"cpus":{LANES_PER_HOST},"memory_bytes":{held}"#);
        self.sheet.add("worker_start", start, fields);
        let mut input = 0;
        for ts in (start + REPORT_PERIOD_MS..self.end).step_by(REPORT_PERIOD_MS as usize) {
            input += self.random.u64(..512 * MIB);
            let (cpu, memory) = ((ts - start) as f64 / 800.0, self.random.u64(..held));
            let fields = format_args!(
                r#"{worker},"input_bytes":{input},"cpu_used_seconds":{cpu:?},"memory_used_bytes":{memory}"#
            );
            self.sheet.add("counters", ts, fields);
        }
        self.sheet.add("worker_stop", self.end, format_args!("{worker}"));
    }

    /// Tasks one after another. `task` ends inside the quotes of the task's name.
    fn lane(&mut self, task: &str, mut now: i64, in_worker: bool) {
        // The median task takes 5 s in a worker, and a minute outside.
        let (log_median_ms, size) =
            if in_worker { (8.6, "") } else { (11.0, r#","cpus":2,"memory_bytes":4294967296"#) };
        let random = &mut self.random;
        for count in 0_u32.. {
            let start = now + random.i64(5..200);
            let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
            now = start + (log_median_ms + 0.9 * normal).exp() as i64;
            if now >= self.end {
                break;
            }
            let fields = format_args!(r#"{task}.{count}","stage":"stage {}"{size}"#, count / 25);
            self.sheet.add("task_start", start, fields);
            let [input, shuffle, output, files] =
                [512 * MIB, 64 * MIB, 8 * MIB, 3].map(|limit| random.u64(..limit));
            let status = if random.f64() < 0.02 { "failed" } else { "succeeded" };
            let fields = format_args!(
                r#"{task}.{count}","input_bytes":{input},"shuffle_bytes":{shuffle},"output_bytes":{output},"output_files":{files},"status":"{status}""#
            );
            self.sheet.add("task_stop", now, fields);
        }
    }
}
