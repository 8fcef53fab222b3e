//! The `alluvium` command: arguments, wiring and display. Everything else happens in the services.

mod arguments;
mod commands;
mod display;
pub mod host;
pub mod project;

use std::process::ExitCode;

use alluvium_api::{Error, Kind, STACK_BYTES};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How a command ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Done = 0,
    /// A flow or a statement failed.
    Failed = 1,
    /// Bad usage, or an invalid pipeline.
    Invalid = 2,
}

pub fn main() -> ExitCode {
    let command = arguments::Arguments::parse().command;
    alluvium_telemetry::init(if matches!(command, arguments::Command::Serve(_)) {
        "warn,alluvium=info"
    } else {
        "off,alluvium=warn"
    });
    // Wide pipelines and spills open many files. Where this is not allowed, the old limit stays.
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files });
    let run = || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
        // Spawned, because only the runtime's threads have the stack that deeply nested SQL needs.
        let exit = runtime.block_on(runtime.spawn(commands::run(command)));
        runtime.shutdown_background();
        exit?
    };
    let exit = run().unwrap_or_else(|error| {
        display::error(&error);
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

impl Exit {
    fn of(error: &Error) -> Self {
        if error.kind == Kind::Invalid { Self::Invalid } else { Self::Failed }
    }
}
