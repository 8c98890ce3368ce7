//! Real Prometheus and Alertmanager.

use serde_json::Value;
use tempfile::TempDir;

use super::program;
use crate::support::{Process, free_port, http, try_get};

/// A server that reads `config.yml` in its own folder and has the route `/-/ready`.
fn start(name: &str, config: &str, args: &[&str]) -> (Process, String, TempDir) {
    let folder = TempDir::new().unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    std::fs::write(folder.path().join("config.yml"), config).unwrap();
    let mut command = program(name);
    command.current_dir(folder.path()).arg("--config.file=config.yml");
    command.arg(format!("--web.listen-address={address}")).args(args);
    let (mut process, url) = (Process::start(command), format!("http://{address}"));
    wait_until_ready(&mut process, &url);
    (process, url, folder)
}

fn wait_until_ready(process: &mut Process, url: &str) {
    process.wait_until(url, || try_get(&format!("{url}/-/ready")).is_some());
}

pub struct Prometheus {
    pub process: Process,
    pub url: String,
    _folder: TempDir,
}

impl Prometheus {
    /// Scrapes these `host:port` addresses every second, as the job `jobtab`.
    pub fn scraping(addresses: &[&str]) -> Prometheus {
        Prometheus::start(&format!(
            "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n\
             scrape_configs: [{{job_name: jobtab, static_configs: [{{targets: {addresses:?}}}]}}]"
        ))
    }

    pub fn start(config: &str) -> Prometheus {
        let (process, url, _folder) = start("prometheus", config, &["--storage.tsdb.path=data"]);
        Prometheus { process, url, _folder }
    }

    /// The series that an instant query finds.
    pub fn query(&self, query: &str) -> Vec<Value> {
        let request = http().get(format!("{}/api/v1/query", self.url)).query(&[("query", query)]);
        let answer: Value = request.send().unwrap().json().unwrap();
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}")).clone()
    }

    /// The value of the first series that an instant query finds.
    pub fn value(&self, query: &str) -> Option<f64> {
        Some(self.query(query).first()?["value"][1].as_str().unwrap().parse().unwrap())
    }
}

pub struct Alertmanager {
    pub process: Process,
    pub url: String,
    _folder: TempDir,
}

impl Alertmanager {
    /// One that holds alerts and notifies nobody.
    pub fn start() -> Alertmanager {
        Alertmanager::with_config("{route: {receiver: nobody}, receivers: [{name: nobody}]}")
    }

    pub fn with_config(config: &str) -> Alertmanager {
        let args = ["--storage.path=data", "--cluster.listen-address="];
        let (process, url, _folder) = start("prometheus-alertmanager", config, &args);
        Alertmanager { process, url, _folder }
    }

    /// Kills it if it still runs, and starts it again at the same URL, without its alerts.
    pub fn restart(&mut self) {
        self.process.restart();
        wait_until_ready(&mut self.process, &self.url);
    }

    /// The alerts that it holds and that have not resolved.
    pub fn alerts(&self) -> Vec<Value> {
        http().get(format!("{}/api/v2/alerts", self.url)).send().unwrap().json().unwrap()
    }
}
