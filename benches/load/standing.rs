//! A large fleet whose tasks have all started, and of which nothing more is heard.

use fastrand::Rng;

use super::{GIB, Load, MINUTE_MS, Sheet, machine_fields, run_fields};

const HOSTS_PER_RUN: u32 = 20;

pub struct Standing {
    pub hosts: u32,
    /// Two runs share them on each host.
    pub tasks_per_host: u32,
    pub start: i64,
}

impl Load for Standing {
    fn emit(&self, each: &mut dyn FnMut(i64, &str)) {
        let (mut sheet, mut random) = (Sheet::default(), Rng::with_seed(1));
        for host in 0..self.hosts {
            let (place, machine) =
                (format!(r#""host":"node-{host}""#), machine_fields(&mut random));
            sheet.add("host_up", self.start, format_args!("{place},{machine}"));
            for task in 0..self.tasks_per_host {
                let run = run_fields(host / HOSTS_PER_RUN * 2 + task % 2, format_args!("1"));
                let fields = format_args!(
                    r#"{run},{place},"task":"{host}.{task}","cpus":0.4,"memory_bytes":{GIB}"#
                );
                sheet.add("task_start", self.start + random.i64(0..MINUTE_MS), fields);
            }
        }
        sheet.sorted().emit(each);
    }
}
