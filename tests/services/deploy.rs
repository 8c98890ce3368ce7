//! What `deploy/` ships, and the API's description, in the hands of the real tools.

mod chart;
mod dashboard;
mod machine;

use crate::harness::{project_file, python, succeed};
use crate::support::{Process, free_port, jobtab, wait_until};

/// `jobtab demo` with its history loaded, and its `host:port`.
fn start_demo(args: &[&str], variables: &[(&str, &str)]) -> (Process, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = jobtab();
    command.args(["demo", "--listen", &address]).args(args).envs(variables.iter().copied());
    let demo = Process::start(command);
    wait_until("the demo's directions", || demo.log().contains("/metrics"));
    (demo, address)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

#[test]
fn every_answer_fits_the_description_and_the_event_schema_agrees_with_the_daemon() {
    let token = "the-token-of-the-api-check";
    let (_demo, address) = start_demo(&[], &[("JOBTAB_ADMIN_TOKEN", token)]);
    let script = project_file("tests/services/deploy/check_api.py");
    succeed(python().arg("-B").arg(script).args([&address, token]));
}
