//! The listener's TLS, with certificates that OpenSSL made.

use crate::harness::Certificate;
use crate::support::{Daemon, http, jobtab};

#[test]
fn the_listener_speaks_only_tls_and_only_to_those_who_trust_it() {
    let folder = tempfile::tempdir().unwrap();
    let Certificate { authority, certificate, key } = Certificate::make(folder.path());
    let config = format!("[server]\ntls_certificate = {certificate:?}\ntls_key = {key:?}");
    let mut daemon = Daemon::spawn(&config, &[]);
    let url = format!("https://{}", daemon.address);
    let rejects = || {
        let mut command = jobtab();
        command.args(["rejects", "--url", &url]);
        command
    };
    daemon.process.wait_until("an answer over TLS", || {
        rejects().arg("--ca-file").arg(&authority).output().unwrap().status.success()
    });
    let distrusted = String::from_utf8(rejects().output().unwrap().stderr).unwrap();
    assert!(distrusted.contains("certificate") && distrusted.contains("--ca-file"), "{distrusted}");
    assert!(http().get(daemon.url("/healthz")).send().is_err());
}

#[test]
fn a_key_that_is_not_the_certificates_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let Certificate { authority, key, .. } = Certificate::make(folder.path());
    let config = format!("[server]\ntls_certificate = {authority:?}\ntls_key = {key:?}");
    let mut daemon = Daemon::spawn(&config, &[]);
    assert_eq!(daemon.process.wait().code(), Some(1));
    assert!(daemon.process.log().contains("authority.pem with the key"));
}
