//! The Helm chart on a real API server. No kubelet runs there, so the test plays that part.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{ApiServer, Kafka, Postgres, program, project_file, python, succeed};
use crate::support::{Process, free_port, http, jobtab, metric, try_get, wait_until};

const CHART: &str = "deploy/helm/jobtab";

fn helm(folder: &TempDir, args: &str, values: &Value) -> Command {
    let file = folder.path().join("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = program("helm");
    helm.env_clear().env("HOME", folder.path());
    helm.args(args.split(' ')).arg(project_file(CHART)).arg("--values").arg(file);
    helm
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// The release `jobtab`, in a namespace of that name that admits only `restricted` pods.
struct Release {
    api: ApiServer,
    folder: TempDir,
}

/// A container's call, with its volumes and its port moved to this machine.
struct Container {
    args: Vec<String>,
    variables: BTreeMap<String, String>,
    url: String,
}

impl Release {
    fn new() -> Release {
        let api = ApiServer::start();
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"metadata": {"name": "jobtab", "labels": labels}});
        api.call(Method::POST, "/api/v1/namespaces", &namespace);
        // Stand-ins for the Prometheus Operator's definitions.
        for kind in ["ServiceMonitor", "PrometheusRule"] {
            let plural = format!("{}s", kind.to_lowercase());
            let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            let definition = json!({"metadata": {"name": format!("{plural}.monitoring.coreos.com")},
                "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": "v1", "served": true, "storage": true,
                        "schema": {"openAPIV3Schema": anything}}]}});
            let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
            api.call(Method::POST, definitions, &definition);
            let path = format!("/apis/monitoring.coreos.com/v1/{plural}");
            wait_until(kind, || api.send(Method::GET, &path, "", String::new()).is_ok());
        }
        Release { api, folder: TempDir::new().unwrap() }
    }

    fn apply(&self, values: &Value) {
        succeed(&mut helm(&self.folder, "lint --strict", values));
        let mut upgrade = helm(&self.folder, "upgrade --install --namespace jobtab jobtab", values);
        succeed(upgrade.arg("--kubeconfig").arg(self.api.kubeconfig(ApiServer::ADMIN)));
    }

    #[track_caller]
    fn get(&self, group: &str, object: &str) -> Value {
        let path = format!("/{group}/v1/namespaces/jobtab/{object}");
        self.api.send(Method::GET, &path, "", String::new()).unwrap()
    }

    /// Its spec, once the namespace has admitted its pod.
    fn deployment(&self, name: &str) -> Value {
        let spec = self.get("apis/apps", &format!("deployments/{name}"))["spec"].take();
        let mut pod = spec["template"].clone();
        pod["metadata"]["name"] = json!(name);
        self.api.call(Method::POST, "/api/v1/namespaces/jobtab/pods?dryRun=All", &pod);
        spec
    }

    fn secret(&self, reference: &Value) -> String {
        let secret = self.get("api", &format!("secrets/{}", text(&reference["name"])));
        let bytes = BASE64_STANDARD.decode(text(&secret["data"][text(&reference["key"])]));
        String::from_utf8(bytes.unwrap()).unwrap()
    }

    /// The folder of a claim or a ConfigMap, which must exist.
    fn volume(&self, volume: &Value) -> PathBuf {
        let object = match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => format!("persistentvolumeclaims/{claim}"),
            None => format!("configmaps/{}", text(&volume["configMap"]["name"])),
        };
        let folder = self.folder.path().join(&object);
        std::fs::create_dir_all(&folder).unwrap();
        for (file, content) in self.get("api", &object)["data"].as_object().into_iter().flatten() {
            std::fs::write(folder.join(file), text(content)).unwrap();
        }
        folder
    }

    fn container(&self, deployment: &Value, kind: &str) -> Container {
        let pod = &deployment["template"]["spec"];
        let container = &pod[kind][0];
        assert_eq!(container["image"], concat!("jobtab:", env!("CARGO_PKG_VERSION")));
        let address = format!("127.0.0.1:{}", free_port());
        let mut moved =
            vec![(format!("0.0.0.0:{}", container["ports"][0]["containerPort"]), address.clone())];
        for mount in list(&container["volumeMounts"]).filter(|mount| mount["name"] != "tmp") {
            let volume = list(&pod["volumes"]).find(|it| it["name"] == mount["name"]).unwrap();
            let folder = self.volume(volume).display().to_string();
            moved.push((text(&mount["mountPath"]).to_owned(), folder));
        }
        let local = |value: &Value| {
            moved.iter().fold(text(value).to_owned(), |value, (from, to)| value.replace(from, to))
        };
        let variable = |entry: &Value| match entry.get("value") {
            Some(value) => local(value),
            None => self.secret(&entry["valueFrom"]["secretKeyRef"]),
        };
        Container {
            args: list(&container["args"]).map(local).collect(),
            variables: list(&container["env"])
                .map(|it| (local(&it["name"]), variable(it)))
                .collect(),
            url: format!("http://{address}"),
        }
    }

    /// Runs a daemon's pod until its probes pass.
    fn start_pod(&self, deployment: &Value) -> (Process, Container) {
        if deployment["template"]["spec"].get("initContainers").is_some() {
            succeed(&mut self.container(deployment, "initContainers").command());
        }
        let container = self.container(deployment, "containers");
        let mut process = Process::start(container.command());
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let path = &deployment["template"]["spec"]["containers"][0][probe]["httpGet"]["path"];
            process.wait_until(probe, || try_get(&(container.url.clone() + text(path))).is_some());
        }
        (process, container)
    }

    /// `/metrics`, as the ServiceMonitor would get it.
    fn scrape(&self, daemon: &Container) -> String {
        let monitor = self.get("apis/monitoring.coreos.com", "servicemonitors/jobtab");
        let token = self.secret(&monitor["spec"]["endpoints"][0]["authorization"]["credentials"]);
        let answer = http().get(format!("{}/metrics", daemon.url)).bearer_auth(token).send();
        answer.unwrap().error_for_status().unwrap().text().unwrap()
    }

    /// Runs the watcher once, with the rights that the chart gave it.
    fn watch(&self, daemon: &Container) {
        let deployment = self.deployment("jobtab-watcher");
        assert_eq!(
            [&deployment["replicas"], &deployment["strategy"]["type"]],
            [&json!(1), &json!("Recreate")]
        );
        let mut watcher = self.container(&deployment, "containers");
        for arg in &mut watcher.args {
            *arg = arg.replace("http://jobtab.jobtab.svc:9877", &daemon.url);
            assert!(!arg.starts_with("--url") || arg.ends_with(&daemon.url), "{arg}");
        }
        let kubeconfig = self.api.kubeconfig(ApiServer::WATCHER);
        succeed(watcher.command().arg("--once").arg("--kubeconfig").arg(kubeconfig));
    }
}

impl Container {
    fn command(&self) -> Command {
        let mut command = jobtab();
        command.args(&self.args).envs(&self.variables);
        command
    }

    fn check_config(&self) -> String {
        succeed(jobtab().arg("check-config").args(&self.args[1..]).envs(&self.variables))
    }

    fn node_rate(&self) -> Option<f64> {
        let request = http().get(format!("{}/api/v1/prices?host=prod/n1", self.url));
        let answer = request.bearer_auth(&self.variables["JOBTAB_READ_TOKEN"]).send().unwrap();
        answer.json::<Value>().unwrap()["hosts"][0]["hourly_rate"].as_f64()
    }
}

fn check_monitoring(release: &Release) {
    let monitor = &release.get("apis/monitoring.coreos.com", "servicemonitors/jobtab")["spec"];
    let service = release.get("api", "services/jobtab");
    let labels = &service["metadata"]["labels"];
    assert_eq!(labels[text(&monitor["jobLabel"])], "jobtab");
    assert!(
        monitor["selector"]["matchLabels"]
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| labels[key] == *value)
    );
    assert_eq!(monitor["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(monitor["endpoints"][0]["honorLabels"], true);

    let rules = release.get("apis/monitoring.coreos.com", "prometheusrules/jobtab");
    let groups = "import json, sys, yaml\n\
                  print(json.dumps([g for f in sys.argv[1:] for g in yaml.safe_load(open(f))['groups']]))";
    let files =
        ["jobtab", "jobs"].map(|name| project_file(&format!("deploy/prometheus/{name}.rules.yml")));
    let shipped: Value =
        serde_json::from_str(&succeed(python().args(["-c", groups]).args(files))).unwrap();
    assert_eq!(rules["spec"]["groups"], shipped);
    let dashboard = release.get("api", "configmaps/jobtab-dashboard");
    assert_eq!(dashboard["data"]["jobtab.json"], super::read("deploy/grafana/jobtab.json"));
}

#[test]
fn the_chart_runs_one_daemon_and_then_a_cluster_of_them() {
    let (release, postgres, kafka) = (Release::new(), Postgres::start(), Kafka::shared());
    let node = json!({"metadata": {"name": "n1", "labels": {
        "node.kubernetes.io/instance-type": "ours.large", "topology.kubernetes.io/region": "here"}}});
    release.api.call(Method::POST, "/api/v1/nodes", &node);
    let price_list = |price: u8| {
        format!("InstanceType,vCPUs,MemoryGiB,Price,Region\nours.large,8,32,{price},here\n")
    };
    let on = json!({"enabled": true});
    let mut values = json!({
        "config": "[pricing]\ncatalog = \"prices.csv\"\n", "files": {"prices.csv": price_list(3)},
        "watcher": {"enabled": true, "cluster": "prod"}, "serviceMonitor": on, "dashboard": on,
        "prometheusRule": {"enabled": true, "jobAlerts": true},
        "ingress": {"host": "jobtab.example.org", "tlsSecret": "jobtab-tls"}});
    release.apply(&values);
    check_monitoring(&release);
    let alone = release.deployment("jobtab");
    assert_eq!([&alone["replicas"], &alone["strategy"]["type"]], [&json!(1), &json!("Recreate")]);
    let (mut process, first) = release.start_pod(&alone);
    assert!(first.check_config().contains("1 ingest, 1 read, 1 admin"));
    assert_eq!(first.variables["JOBTAB_ALERTS_EXTERNAL_URL"], "https://jobtab.example.org");
    release.watch(&first);
    assert_eq!(first.node_rate(), Some(3.0));

    let secret =
        json!({"metadata": {"name": "db"}, "stringData": {"url": postgres.url("postgres")}});
    release.api.call(Method::POST, "/api/v1/namespaces/jobtab/secrets", &secret);
    kafka.create_topic("chart", 4);
    values["kafka"] = json!({"brokers": kafka.brokers, "topic": "chart", "group": "chart"});
    values["clustered"] = json!({"enabled": true, "migrate": true, "replicas": 2,
        "databaseUrlSecret": {"name": "db"}});
    release.apply(&values);
    let migrating = release.deployment("jobtab");
    assert_eq!([&migrating["replicas"], &migrating["strategy"]], [&json!(1), &alone["strategy"]]);
    assert!(process.terminate().success());
    let (mut process, migrated) = release.start_pod(&migrating);
    assert_eq!(migrated.node_rate(), Some(3.0));
    assert!(process.terminate().success());

    values["clustered"]["migrate"] = json!(false);
    release.apply(&values);
    let clustered = release.deployment("jobtab");
    assert_eq!(clustered["replicas"], 2);
    assert!(!clustered.to_string().contains("persistentVolumeClaim"));
    release.get("api", "persistentvolumeclaims/jobtab");
    release.get("apis/policy", "poddisruptionbudgets/jobtab");
    let pods = [(); 2].map(|()| release.start_pod(&clustered));
    let [one, other] = pods.each_ref().map(|(_, container)| container);
    assert!(one.check_config().contains("PostgreSQL"));
    assert_eq!(one.variables["JOBTAB_ADMIN_TOKEN"], first.variables["JOBTAB_ADMIN_TOKEN"]);
    let partitions = |pod| metric(&release.scrape(pod), "jobtab_kafka_assigned_partitions", &[]);
    wait_until("the two to share the topic", || [one, other].map(partitions) == [Some(2.0); 2]);
    let second_node = json!({"metadata": {"name": "n2"}});
    release.api.call(Method::POST, "/api/v1/nodes", &second_node);
    release.watch(one);
    let from_kafka = [("source", "kafka"), ("outcome", "accepted")];
    wait_until("the watcher's events to come through Kafka", || {
        let events = |pod| metric(&release.scrape(pod), "jobtab_events_total", &from_kafka);
        [one, other].map(events).iter().any(|count| *count > Some(0.0))
    });

    values["files"]["prices.csv"] = json!(price_list(5));
    values["clustered"]["applySettings"] = json!(true);
    release.apply(&values);
    let repriced = release.deployment("jobtab");
    assert_ne!(repriced["template"]["metadata"], clustered["template"]["metadata"]);
    let (_process, newcomer) = release.start_pod(&repriced);
    wait_until("the new price", || newcomer.node_rate() == Some(5.0));
}

#[test]
fn values_that_cannot_work_are_refused_with_the_cause() {
    let folder = TempDir::new().unwrap();
    let watcher = json!({"enabled": true, "cluster": "prod"});
    for (values, cause) in [
        // Helm would write it as 2.0260101e+07.
        (json!({"image": {"tag": 20_260_101}}), "string"),
        (json!({"clustred": {"enabled": true}}), "clustred"),
        (json!({"clustered": {"enabled": true}}), "needs clustered.databaseUrlSecret.name"),
        (json!({"clustered": {"databaseUrlSecret": {"name": "db"}}}), "set clustered.enabled"),
        (json!({"clustered": {"migrate": true}}), "needs clustered.enabled"),
        (json!({"watcher": {"enabled": true}}), "needs watcher.cluster"),
        (json!({"daemon": {"enabled": false}}), "nothing to install"),
        (json!({"daemon": {"enabled": false}, "watcher": watcher}), "watcher.url or kafka.brokers"),
        (json!({"watcher": {"url": "https://jobtab.example.org"}}), "needs tokens.existingSecret"),
        (
            json!({"prometheusRule": {"enabled": true, "jobAlerts": true},
                "alertmanagers": ["http://alertmanager:9093"]}),
            "would each page",
        ),
    ] {
        let refusal = helm(&folder, "template jobtab", &values).output().unwrap();
        let said = String::from_utf8_lossy(&refusal.stderr);
        assert!(!refusal.status.success() && said.contains(cause), "{values}: {said}");
    }
}
