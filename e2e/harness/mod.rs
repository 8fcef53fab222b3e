//! What the tests share: a folder with a pipeline in it, the processes that run there, and a second reader.

pub mod cluster;
pub mod process;
pub mod reader;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use self::process::{Finished, Running};
use self::reader::Grid;

/// How long a test waits for something before it fails. It is not a measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A folder with `pipeline.sql`, `landing/` and `lake/`. `${landing}` is set.
pub struct Project {
    folder: tempfile::TempDir,
    /// Variables for every process that is started here.
    pub env: Vec<(String, String)>,
    /// The modification time of the last file, in seconds since 1970.
    clock: AtomicU64,
}

impl Project {
    pub fn new(sql: &str) -> Self {
        let an_hour_ago = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 3600;
        let project = Self { folder: tempfile::tempdir().unwrap(), env: Vec::new(), clock: an_hour_ago.into() };
        fs::create_dir(project.path("landing")).unwrap();
        project.edit(sql);
        project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn table_folder(&self, name: &str) -> PathBuf {
        self.path("lake/tables").join(name.replace('.', "/"))
    }

    pub fn edit(&self, sql: &str) {
        fs::write(self.path("pipeline.sql"), sql).unwrap();
    }

    /// Renames a file into place. It is long settled, and newer than the one before.
    pub fn land(&self, name: &str, content: impl AsRef<[u8]>) {
        self.land_aged(name, content, 0);
    }

    pub fn land_aged(&self, name: &str, content: impl AsRef<[u8]>, age_days: u64) {
        let (seconds, target) = (self.clock.fetch_add(1, Ordering::Relaxed), self.path("landing").join(name));
        let staged = self.path(&format!("staged-{seconds}"));
        fs::write(&staged, content).unwrap();
        File::open(&staged)
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds - age_days * 86_400))
            .unwrap();
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::rename(staged, target).unwrap();
    }

    /// `alluvium` in this folder, with none of the caller's settings or credentials.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_alluvium"));
        let kept = std::env::vars_os()
            .filter(|(name, _)| ["PATH", "ALLUVIUM_LOG", "RUST_BACKTRACE"].iter().any(|kept| name == kept));
        command.args(arguments).current_dir(self.folder.path()).env_clear().envs(kept).env("HOME", self.folder.path());
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn call(&self, arguments: &[&str]) -> Finished {
        Running::start(self.command(arguments)).wait()
    }

    /// Starts a command that takes the pipeline, such as `run` or `plan`.
    pub fn start_on_pipeline(&self, command: &str, flags: &[&str]) -> Running {
        let landing = format!("landing={}", self.path("landing").display());
        Running::start(self.command(&[&[command, "pipeline.sql", "--set", &landing], flags].concat()))
    }

    pub fn start(&self, flags: &[&str]) -> Running {
        self.start_on_pipeline("run", flags)
    }

    /// A run that must succeed.
    #[track_caller]
    pub fn run(&self, flags: &[&str]) -> Finished {
        self.start(flags).wait().succeeded()
    }

    /// The rows of `alluvium sql`, which must succeed.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> Grid {
        Grid::from_json(&self.call(&["sql", statement, "--format", "json"]).succeeded().stdout)
    }

    /// A table's rows as another reader sees them. It has no columns if there is no table.
    pub fn table(&self, name: &str) -> Grid {
        reader::read(&self.table_folder(name))
    }
}
