//! From a path as a pipeline writes it to where the data is.

use alluvium_api::v1::Definition;

/// Applies the longest mount that matches, and starts a relative path at the pipeline's folder.
pub(crate) fn locate(written: &str, definition: &Definition) -> String {
    let path = canonical(written);
    let mounted = definition.mounts.iter().filter_map(|(from, to)| {
        let rest = path.strip_prefix(canonical(from).trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/')).then_some((rest, to))
    });
    let located = match mounted.min_by_key(|(rest, _)| rest.len()) {
        Some((rest, to)) => format!("{}{rest}", to.trim_end_matches('/')),
        None => written.to_owned(),
    };
    let has_scheme = located.split('/').next().is_some_and(|first| first.ends_with(':'));
    if has_scheme || located.starts_with('/') || definition.base_path.is_empty() {
        return located;
    }
    format!("{}/{located}", definition.base_path.trim_end_matches('/'))
}

/// On Databricks `dbfs:/x`, `/dbfs/x` and `/x` are one place.
fn canonical(path: &str) -> String {
    match path.strip_prefix("dbfs:").or_else(|| path.strip_prefix("/dbfs/")) {
        Some(rest) => format!("/{}", rest.trim_start_matches('/')),
        None => path.to_owned(),
    }
}
