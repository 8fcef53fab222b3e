//! Lists the files of the web page, so that they are built into the binary.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=web");
    let mut entries = Vec::new();
    for entry in fs::read_dir("web")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            entries
                .push(format!(r#"({name:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", {name:?})))"#));
        }
    }
    entries.sort();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("web.rs"), format!("&[{}]", entries.join(",")))?)
}
