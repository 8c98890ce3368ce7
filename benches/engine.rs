//! The decoder, and the engine with its ledger, each apart from the other.

pub mod load;

use criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use jobtab::bench::{Backlog, decode};
use tempfile::TempDir;

use self::load::{Fleet, Load};

const SMALL: Fleet = Fleet { hosts: 40, ..Fleet::STANDARD };

fn text_of(fleet: Fleet) -> (String, u64) {
    let (mut text, mut events) = (String::new(), 0);
    fleet.emit(&mut |_, line| {
        text.push_str(line);
        events += 1;
    });
    (text, events)
}

fn decoder(criterion: &mut Criterion) {
    let (lines, events) = text_of(Fleet { waves: 1, ..SMALL });
    let array = format!("[{}]", lines.trim_end().replace('\n', ","));
    let mut group = criterion.benchmark_group("decoder");
    group.throughput(Throughput::Elements(events)).sampling_mode(SamplingMode::Flat);
    for (name, text) in [("lines", lines), ("array", array)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| assert_eq!(decode(text.as_bytes()), events));
        });
    }
    group.finish();
}

fn engine(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("engine");
    group.sample_size(20).sampling_mode(SamplingMode::Flat);
    let replaced = Fleet { replaces_hosts: true, ..SMALL };
    for (name, fleet) in [("steady_hosts", SMALL), ("replaced_hosts", replaced)] {
        let (text, events) = text_of(fleet);
        let prepare = || {
            let folder = TempDir::new().unwrap();
            (Backlog::new(text.as_bytes(), folder.path()).unwrap(), folder)
        };
        let commit = |(backlog, folder): (Backlog, TempDir)| {
            assert_eq!(backlog.commit().unwrap(), events);
            folder
        };
        group.throughput(Throughput::Elements(events)).bench_function(name, |bencher| {
            bencher.iter_batched(prepare, commit, BatchSize::PerIteration);
        });
    }
    group.finish();
}

criterion_group!(benches, decoder, engine);
criterion_main!(benches);
