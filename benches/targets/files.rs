//! Loads as files, which are kept between runs.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::load::{Fleet, HOUR_MS, Load};
use crate::options::Options;

/// The generator's source is part of a load's name, so that no stale load is measured.
const GENERATOR: &str = concat!(include_str!("../load/mod.rs"), include_str!("../load/fleet.rs"));

pub struct Files {
    /// In the order in which to read them.
    pub paths: Vec<PathBuf>,
    pub events: u64,
}

impl Files {
    pub fn single(options: &Options, fleet: Fleet) -> Files {
        Files::kept(options, fleet, 1, |_| 0)
    }

    pub fn hourly_newest_first(options: &Options, fleet: Fleet) -> Files {
        let hours_back = |ts: i64| ((fleet.end() - 1 - ts).max(0) / HOUR_MS) as usize;
        Files::kept(options, fleet, hours_back(fleet.start) + 1, hours_back)
    }

    fn kept(options: &Options, fleet: Fleet, count: usize, pick: impl Fn(i64) -> usize) -> Files {
        let recipe = xxhash_rust::xxh3::xxh3_64(format!("{GENERATOR}{fleet:?}{count}").as_bytes());
        let folder =
            options.folder().join(format!("{}x{}-{recipe:016x}", fleet.hosts, fleet.waves));
        // Written last, so it also says that the files are whole.
        let tally = folder.join("events.count");
        if let Some(events) = std::fs::read_to_string(&tally).ok().and_then(|n| n.parse().ok()) {
            return Files { paths: paths(&folder, count), events };
        }
        eprintln!("writing {fleet:?} to {}", folder.display());
        let files = Files::write(&folder, &fleet, count, pick);
        std::fs::write(tally, files.events.to_string()).unwrap();
        files
    }

    /// Writes `count` files, and puts each event in the one that `pick` gives for its time.
    pub fn write(
        folder: &Path,
        load: &dyn Load,
        count: usize,
        pick: impl Fn(i64) -> usize,
    ) -> Files {
        std::fs::create_dir_all(folder).unwrap();
        let (paths, mut events) = (paths(folder, count), 0);
        let create = |path| BufWriter::with_capacity(1 << 20, File::create(path).unwrap());
        let mut writers: Vec<_> = paths.iter().map(create).collect();
        load.emit(&mut |ts, line| {
            writers[pick(ts)].write_all(line.as_bytes()).expect("--folder has room for the load");
            events += 1;
        });
        // Otherwise the first ledger that is timed would wait for these to reach the disk.
        for writer in writers {
            writer.into_inner().unwrap().sync_all().unwrap();
        }
        Files { paths, events }
    }

    /// Reads them into the page cache, which other loads may have pushed them out of.
    pub fn warm(&self) {
        // Writing back a load that was just generated would slow whichever turn came next.
        Command::new("sync").status().unwrap();
        for path in &self.paths {
            let mut discard = File::create("/dev/null").unwrap();
            std::io::copy(&mut File::open(path).unwrap(), &mut discard).unwrap();
        }
    }
}

fn paths(folder: &Path, count: usize) -> Vec<PathBuf> {
    (0..count).map(|index| folder.join(format!("{index}.jsonl"))).collect()
}
