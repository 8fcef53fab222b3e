//! The flags of the commands that try a pipeline out.

use std::path::PathBuf;

use clap::Args;
use clap::builder::FalseyValueParser;

use super::{Output, Pipeline, Target};

#[derive(Args)]
#[command(mut_arg("path", |path| path.required(false).default_value(".")))]
pub struct Test {
    #[command(flatten)]
    pub pipeline: Pipeline,
    /// A file of tests, or a folder of them [default: each *.test.yml beside or below the pipeline]
    #[arg(long, env = "ALLUVIUM_TESTS", value_name = "PATH")]
    pub tests: Vec<PathBuf>,
    /// Run only the tests whose name contains this
    #[arg(long, env = "ALLUVIUM_ONLY", value_name = "TEXT")]
    pub only: Option<String>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, env = "ALLUVIUM_JUNIT", value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("path", |path| path.required(false).default_value(".")))]
pub struct Preview {
    /// One of the pipeline's tables or views
    pub table: String,
    #[command(flatten)]
    pub pipeline: Pipeline,
    /// The most rows to show
    #[arg(long, env = "ALLUVIUM_LIMIT", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub limit: u32,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    pub pipeline: Pipeline,
    /// Show what rebuilding these tables would change, with all that depends on them
    #[arg(long, env = "ALLUVIUM_FULL_REFRESH", value_delimiter = ',', value_name = "TABLES")]
    pub full_refresh: Vec<String>,
    /// The same for every table that allows it
    #[arg(long, env = "ALLUVIUM_FULL_REFRESH_ALL", value_parser = FalseyValueParser::new())]
    pub full_refresh_all: bool,
    /// Show it even where a source no longer holds what was read from it
    #[arg(long, env = "ALLUVIUM_ALLOW_DATA_LOSS", value_parser = FalseyValueParser::new())]
    pub allow_data_loss: bool,
    #[command(flatten)]
    pub target: Target,
}
