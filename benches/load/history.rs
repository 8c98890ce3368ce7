//! A month of short, finished runs of many jobs.

use fastrand::Rng;

use super::{DAY_MS, GIB, Load, MIB, MINUTE_MS, Sheet, machine_fields, run_fields};

const LENGTH_MS: i64 = 30 * DAY_MS;
const JOBS_PER_HOST: u32 = 50;

#[derive(Clone, Copy, Debug)]
pub struct History {
    pub jobs: u32,
    pub runs_per_job: i64,
    pub end: i64,
}

impl Load for History {
    fn emit(&self, each: &mut dyn FnMut(i64, &str)) {
        let (start, period) = (self.end - LENGTH_MS, LENGTH_MS / self.runs_per_job);
        let (mut random, hosts) = (Rng::with_seed(1), self.jobs.div_ceil(JOBS_PER_HOST));
        for round in 0..self.runs_per_job {
            let (mut sheet, opening) = (Sheet::default(), start + round * period);
            for host in (0..hosts).filter(|_| round == 0) {
                let machine = machine_fields(&mut random);
                sheet.add("host_info", start, format_args!(r#""host":"batch-{host}",{machine}"#));
            }
            for job in 0..self.jobs {
                let length = random.i64(MINUTE_MS..3 * MINUTE_MS);
                let from = opening + random.i64(0..period - length);
                let run = run_fields(job, format_args!("{round}"));
                let task = format!(r#"{run},"host":"batch-{}","task":"main""#, random.u32(..hosts));
                let size = format_args!(r#"{task},"cpus":2,"memory_bytes":{GIB}"#);
                sheet.add("task_start", from, size);
                let input = random.u64(4 * GIB..5 * GIB);
                let result = format_args!(
                    r#"{task},"status":"succeeded","input_bytes":{input},"shuffle_bytes":{GIB},"output_bytes":{MIB},"output_files":4"#
                );
                sheet.add("task_stop", from + length, result);
                sheet.add("run_end", from + length, format_args!(r#"{run},"status":"succeeded""#));
            }
            sheet.sorted().emit(each);
        }
    }
}
