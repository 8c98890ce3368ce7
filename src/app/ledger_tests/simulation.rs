//! Both laws under any order, repeats, faults, crashes and eviction. A failure names its seed:
//! run it alone with JOBTAB_TEST_SEEDS=17..18.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use parking_lot::Mutex;

use super::faulty::{Faults, Faulty, INJECTED};
use super::*;
use crate::model::engine::{BillBy, Block, ShareBy};

fn seeds() -> std::ops::Range<u64> {
    let wanted = std::env::var("JOBTAB_TEST_SEEDS").unwrap_or_else(|_| "0..24".to_owned());
    let (from, to) = wanted.split_once("..").expect("JOBTAB_TEST_SEEDS is like 0..100");
    from.parse().unwrap()..to.parse().unwrap()
}

/// The stream as a source might deliver it: a quarter repeated, and early, late or in any order.
pub fn deliver(rng: &mut Rng, events: &[Event<'static>]) -> Vec<Event<'static>> {
    let repeats: Vec<_> = events.iter().filter(|_| rng.u32(..4) == 0).collect();
    let mut delivered: Vec<_> = events.iter().chain(repeats).cloned().collect();
    match rng.u32(..5) {
        0 => rng.shuffle(&mut delivered),
        1 => delivered.sort_by_key(|event| (-event.ts.0 / HOUR_MS, event.ts)),
        2 => delivered.sort_by_key(|event| -event.ts.0),
        3 => delivered.sort_by_cached_key(|event| {
            event.ts + i64::from(rng.u32(..20) == 0) * rng.i64(0..2 * DAY_MS)
        }),
        _ => delivered.sort_by_key(|event| event.ts),
    }
    delivered
}

struct Simulation {
    rng: Rng,
    store: Arc<dyn Store>,
    faults: Arc<Faults>,
    options: Options,
    is_shared: bool,
}

impl Simulation {
    /// A new process, whose cache holds nothing, a host or two, or all.
    fn start(&mut self) -> Books {
        let mut options = self.options.clone();
        options.limits.cache_bytes = [0, 30_000, 1 << 30][self.rng.usize(..3)];
        let store = Faulty {
            inner: self.store.clone(),
            faults: self.faults.clone(),
            is_shared: self.is_shared,
        };
        let (id, tariff, _) = sharing::agree(&store, &options, false).unwrap();
        Books::on(Ledger::new(Box::new(store), options, (id, tariff), None))
    }

    /// Both move it alike, but an instance that is catching up may put fates off.
    fn horizon(&mut self) -> Horizon {
        if self.rng.u32(..4) == 0 { Horizon::LatestEvent } else { Horizon::CatchingUp }
    }

    /// Has another instance commit some events, near `from` or anywhere, between the next commit's
    /// draft and its lock. The stream brings them again later, or has already.
    fn overtake(&mut self, rival: &Arc<Mutex<Books>>, events: &[Event<'static>], from: usize) {
        let from = if self.rng.bool() { from } else { 0 };
        let from = self.rng.usize(from..events.len());
        let to = (from + self.rng.usize(..60)).min(events.len());
        let (rival, mut parcels) = (rival.clone(), [parcel(&events[from..to]).seal()]);
        let horizon = self.horizon();
        *self.faults.overtaker.lock() = Some(Box::new(move || {
            let done = rival.lock().writer.commit(&mut parcels, horizon, FAR_AHEAD);
            done.inspect_err(|error| assert_eq!(error.to_string(), INJECTED)).ok();
        }));
    }

    /// Reads on from the ledger's own position, as the Kafka source does, until all is stored.
    fn consume(&mut self, events: &[Event<'static>], context: &str) -> Books {
        let mut instances = vec![self.start()];
        instances.extend(self.is_shared.then(|| self.start()));
        let rival = Arc::new(Mutex::new(self.start()));
        let most_per_commit = self.rng.usize(8..events.len() / 3);
        loop {
            let turn = self.rng.usize(..instances.len());
            let stored = instances[turn].ledger.snapshot().unwrap().positions("stream").unwrap();
            let from: usize =
                stored.first().map_or(0, |(_, at)| crate::model::engine::from_row(at).unwrap());
            if from == events.len() {
                return instances.swap_remove(turn);
            }
            let to = (from + self.rng.usize(1..=most_per_commit)).min(events.len());
            let middle = self.rng.usize(from..=to);
            let mut last = parcel(&events[middle..to]);
            last.set_position("stream", crate::model::engine::to_row(&to));
            let mut parcels = [parcel(&events[from..middle]).seal(), last.seal()];

            let writer = &mut instances[turn].writer;
            if self.rng.u32(..6) == 0 {
                writer.advance_all().unwrap();
            }
            if self.is_shared && self.rng.bool() {
                self.overtake(&rival, events, from);
            }
            self.faults.is_on.store(true, Relaxed);
            let horizon = self.horizon();
            let mut done = writer.commit(&mut parcels, horizon, FAR_AHEAD);
            if done.is_err() && self.rng.bool() {
                done = writer.commit(&mut parcels, horizon, FAR_AHEAD);
            }
            self.faults.is_on.store(false, Relaxed);
            done.inspect_err(|error| assert_eq!(error.to_string(), INJECTED, "{context}")).ok();
            if self.rng.u32(..12) == 0 {
                instances[turn] = self.start();
                instances[turn].assert_conserved(context);
            }
        }
    }
}

/// Bills every block anew from the stored facts, and holds the result against the sums.
fn assert_facts_give_the_sums(books: &Books, context: &str) {
    let snapshot = books.ledger.snapshot().unwrap();
    let (mut host_cost, mut costs) = (Money::ZERO, BTreeMap::<String, Money>::new());
    let each = |id, head: crate::model::engine::Head| {
        let blocks: Vec<Block> = head.hours().flat_map(|hour| hour.blocks()).map(Block).collect();
        for (_, _, bill) in snapshot.inspect(&mut snapshot.host(id)?.unwrap(), &blocks)?.slots {
            host_cost += bill.host.host_cost;
            bill.runs
                .iter()
                .for_each(|share| *costs.entry(share.run.to_string()).or_default() += share.cost);
        }
        Ok(())
    };
    snapshot.for_each_host(each).unwrap();
    assert_eq!(host_cost, books.totals().host_cost, "{context}");
    for RunReport { summary, .. } in books.reports() {
        assert_eq!(costs.get(&summary.id).copied().unwrap_or_default(), summary.cost, "{context}");
    }
}

/// `store` is empty.
pub fn simulate(seed: u64, store: Arc<dyn Store>) {
    let context = format!("seed {seed}");
    println!("{context}");
    let mut rng = Rng::with_seed(seed);
    let mut options = Options::default();
    options.tariff.share_by = if rng.bool() { ShareBy::Cpu } else { ShareBy::Resources };
    options.tariff.bill_by = if rng.bool() { BillBy::Requested } else { BillBy::Larger };
    let events: Vec<_> = stream::messy(seed).iter().map(checked).collect();
    let mut undisturbed = Books::with(options.clone());
    undisturbed.add_checked(&events);
    undisturbed.assert_conserved(&context);

    let delivered = deliver(&mut rng, &events);
    let faults = Arc::new(Faults { rng: rng.fork().into(), ..Faults::default() });
    let mut simulation = Simulation { is_shared: rng.bool(), rng, store, faults, options };
    let mut disturbed = simulation.consume(&delivered, &context);
    disturbed.settle();
    assert!(!disturbed.ledger.snapshot().unwrap().billing_is_behind(), "{context}");
    disturbed.assert_equals(&undisturbed, &context);
    assert_facts_give_the_sums(&disturbed, &context);
}

#[test]
fn only_the_set_of_events_matters_and_money_is_conserved() {
    for seed in seeds() {
        let (store, _folder) = empty_store();
        simulate(seed, store.into());
    }
}

#[test]
fn rivals_at_one_instant_are_settled_by_content() {
    let with = |kind, fields| about("a", kind, minute(1), fields);
    let rivals = [
        host("host_up", minute(0)),
        serde_json::json!({"type": "host_info", "ts": minute(0), "host": "h", "hourly_rate": 6}),
        about(
            "a",
            "task_start",
            minute(0),
            serde_json::json!({"task": "t", "stage": "x", "cpus": 2}),
        ),
        about("a", "task_start", minute(0), serde_json::json!({"task": "t", "stage": "y"})),
        with("task_stop", serde_json::json!({"task": "t", "status": "failed", "input_bytes": 1})),
        with(
            "task_stop",
            serde_json::json!({"task": "t", "status": "succeeded", "input_bytes": 2}),
        ),
        with("run_end", serde_json::json!({"status": "failed"})),
        with("run_end", serde_json::json!({"status": "aborted"})),
    ];
    let (mut forwards, mut backwards) = (Books::of(&[]), Books::of(&[]));
    for (first, last) in rivals.iter().zip(rivals.iter().rev()) {
        forwards.add(std::slice::from_ref(first));
        backwards.add(std::slice::from_ref(last));
    }
    forwards.assert_equals(&backwards, "rivals");
    assert_eq!(forwards.run("a").stages.len(), 1);
}

#[test]
fn commits_that_are_held_back_are_unseen_and_then_give_the_same_ledger() {
    for seed in 0..4 {
        let events: Vec<_> = stream::messy(seed).iter().map(checked).collect();
        let (mut held, mut plain, mut times_held) = (Books::of(&[]), Books::of(&[]), 0);
        for some in deliver(&mut Rng::with_seed(seed), &events).chunks(20) {
            let (version, mut parcels) =
                (held.ledger.snapshot().unwrap().version(), [parcel(some).seal()]);
            held.writer.commit_or_hold(&mut parcels, Horizon::LatestEvent, FAR_AHEAD).unwrap();
            // Later ones are stored behind its back, once they are many.
            if times_held == 0 && held.writer.held_commits() > 0 {
                assert_eq!(held.ledger.snapshot().unwrap().version(), version);
            }
            times_held += usize::from(held.writer.held_commits() > 0);
        }
        held.add(&[]);
        plain.add_checked(&events);
        held.assert_equals(&plain, &format!("seed {seed}"));
        assert!(times_held > 0 || held.ledger.is_shared());
    }
}
