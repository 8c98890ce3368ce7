//! A child process that writes to a log and dies with the test.

use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

pub struct Process {
    command: Command,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    /// Starts `command`, with both of its outputs in one log.
    pub fn start(mut command: Command) -> Process {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        command.stdin(Stdio::piped()).stdout(output()).stderr(output());
        Process { child: spawn(&mut command), command, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log_path(&self) -> &Path {
        self.log.path()
    }

    /// All that it has written, over every restart.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until `ready`, but fails at once if the process ends.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut() -> bool) {
        super::wait_until(what, || {
            assert!(self.is_running(), "the process ended while waiting for {what}");
            ready()
        });
    }

    /// Sends the signal of this name, such as `TERM` or `STOP`.
    pub fn signal(&mut self, name: &str) {
        assert!(self.is_running(), "the process ended before SIG{name}");
        let kill = format!("kill -s {name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn wait(&mut self) -> ExitStatus {
        super::eventually("the process to end", || self.child.try_wait().unwrap())
    }

    /// SIGTERM, and the status that it ends with.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.wait()
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills it if it still runs, and starts the same command again.
    pub fn restart(&mut self) {
        self.kill();
        self.child = spawn(&mut self.command);
    }
}

fn spawn(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(30)..].join("\n");
            eprintln!("--- end of the log of {:?}\n{tail}", self.command.get_program());
        }
    }
}
