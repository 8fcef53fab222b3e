//! `alluvium init`: a small project that runs as it is.

use std::fs;
use std::path::Path;

use alluvium_core::{Error, Result};

use crate::{Exit, display};

const FILES: [(&str, &str); 4] = [
    ("tests/orders.test.yml", include_str!("../template/orders.test.yml")),
    ("spark-pipeline.yml", include_str!("../template/spark-pipeline.yml")),
    ("transformations/orders.sql", include_str!("../template/orders.sql")),
    ("landing/orders/first.csv", include_str!("../template/first.csv")),
];

pub(super) fn init(folder: &Path) -> Result<Exit> {
    if let Some(taken) = FILES.iter().map(|(name, _)| folder.join(name)).find(|file| file.exists()) {
        return Err(Error::invalid(format!("{} already exists", taken.display()))
            .with_help("name a new folder: alluvium init FOLDER"));
    }
    for (name, content) in FILES {
        let file = folder.join(name);
        let write = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, content));
        write.map_err(|error| Error::from(error).context(format!("cannot write {}", file.display())))?;
    }
    let next = "  alluvium run .\n  alluvium sql \"SELECT * FROM revenue\"\n  alluvium test";
    let json = serde_json::json!({"folder": folder.display().to_string(), "files": FILES.map(|(name, _)| name)});
    display::answer(&format!("Created a project in {}. In that folder, try:\n\n{next}", folder.display()), json)
}
