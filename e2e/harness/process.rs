//! Processes that a test has started. None outlives its test.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::PATIENCE;

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child =
            command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// SIGKILL.
    pub fn kill(mut self) -> Finished {
        self.signal(Signal::KILL);
        self.wait()
    }

    /// Ctrl-C.
    pub fn interrupt(mut self) -> Finished {
        self.signal(Signal::INT);
        self.wait()
    }

    pub fn wait(mut self) -> Finished {
        let started = Instant::now();
        while !self.has_ended() {
            assert!(started.elapsed() < PATIENCE, "the process did not end:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(5));
        }
        let finished =
            Finished { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() };
        assert!(!finished.stderr.contains("panicked at"), "{}", finished.stderr);
        finished
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.output());
        self
    }

    /// It must have failed, and said something that matches.
    #[track_caller]
    pub fn failed(self, pattern: &str) -> Self {
        assert!(
            matches!(self.code, Some(1 | 2)),
            "it exited with {:?}, and should fail:\n{}",
            self.code,
            self.output()
        );
        self.says(pattern)
    }

    /// The pattern ignores case, and `.` matches line ends.
    #[track_caller]
    pub fn says(self, pattern: &str) -> Self {
        let regex =
            fancy_regex::RegexBuilder::new(&format!("(?is){pattern}")).backtrack_limit(usize::MAX).build().unwrap();
        assert!(regex.is_match(&self.output()).unwrap(), "it does not say /{pattern}/:\n{}", self.output());
        self
    }
}
