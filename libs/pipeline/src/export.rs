//! Where and how a statement writes a query's rows to files.

use alluvium_api::v1::Definition;
use alluvium_core::Result;

use crate::options::{self, Options};
use crate::{Format, credentials, paths, source};

const FORMATS: [(&str, Format); 3] = [("parquet", Format::Parquet), ("csv", Format::Csv), ("json", Format::Json)];

pub struct Export {
    /// After mounts, and absolute.
    pub path: String,
    pub format: Format,
    pub options: Options,
}

impl Export {
    pub fn new(statement: &alluvium_syntax::Export, context: &Definition) -> Result<Self> {
        let options = Options::new(source::given(&statement.options)?, options::EXPORT, &[], None)?;
        let written = statement.path.as_deref().or(options.text("path")).filter(|path| !path.trim().is_empty());
        let written = written.ok_or_else(|| statement.at.error("the statement needs a path"))?;
        credentials::check_address(written, &statement.at)?;
        let extension = written.to_lowercase().replace(".jsonl", ".json").replace(".ndjson", ".json");
        let by_name =
            FORMATS.iter().find(|(name, _)| extension.ends_with(&format!(".{name}"))).map(|(_, format)| *format);
        let unknown = || {
            let word = if statement.is_folder { "USING" } else { "FORMAT" };
            statement
                .at
                .error("the format is not given")
                .with_help(format!("write {word} parquet, csv or json after the path"))
        };
        let format = options.choice("format", &FORMATS)?.or(by_name).ok_or_else(unknown)?;
        Ok(Self { path: paths::locate(written, context), format, options })
    }
}
