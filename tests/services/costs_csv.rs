//! The cost report's CSV in real pandas, read with the line that the manual gives.

use serde_json::{Value, json};

use crate::harness::{project_file, python, succeed};
use crate::support::{Daemon, wait_until};

const DESCRIBE: &str = r#"
print(json.dumps({
    "types": {name: str(kind).split("[")[0] for name, kind in frame.dtypes.items()},
    "names": frame.namespace.dropna().tolist(),
    "unknown": frame[frame.total_cost.isna()].start.astype(str).tolist(),
    "total": float(frame.total_cost.sum()),
}))"#;

#[test]
fn the_manuals_line_of_pandas_gives_a_typed_frame() {
    let daemon = Daemon::start("", &[]);
    let names = ["007", "NA", "café, \"north\""];
    for (name, amount) in names.iter().zip([4.0, 2.0, -0.5]) {
        let charge = json!({"type": "charge", "ts": "2026-03-02T10:00:00Z", "id": name,
            "kind": "shared", "amount": amount, "namespace": name});
        daemon.post_events(&charge.to_string());
    }
    let days = "/api/v1/costs/namespaces?from=2026-03-01&to=2026-03-02";
    wait_until("the charges", || daemon.get_json(days)["total_cost"] == 5.5);

    let manual = std::fs::read_to_string(project_file("docs/teams.md")).unwrap();
    let line = manual.lines().find(|line| line.contains("pandas.read_csv")).unwrap();
    let script = format!("import json, sys, pandas\nsource = sys.argv[1]\n{line}{DESCRIBE}");
    let url = daemon.url(&format!("{days}&format=csv&per_bucket=true"));
    let printed = succeed(python().env("no_proxy", "127.0.0.1").args(["-c", &script, &url]));
    let frame: Value = serde_json::from_str(&printed).unwrap();

    assert_eq!(frame["names"], json!(names));
    assert_eq!((&frame["unknown"], &frame["total"]), (&json!(["2026-03-01"]), &json!(5.5)));
    for (column, kind) in [
        ("start", "datetime64"),
        ("observed", "boolean"),
        ("department_id", "string"),
        ("total_cost", "Float64"),
        ("gpu_cost", "Float64"),
        ("cpu_no_requests", "boolean"),
    ] {
        assert_eq!(frame["types"][column], kind, "{column}");
    }
}
