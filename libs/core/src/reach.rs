//! What users' SQL may reach from this process: paths, hosts and secrets.
//!
//! Like the environment that holds the credentials, it belongs to the whole process. Until it is set, all is allowed.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use url::Url;

use crate::secrets::remember;
use crate::{Error, Result};

static REACH: OnceLock<Reach> = OnceLock::new();

#[derive(Debug, Default)]
pub struct Reach {
    /// Folders and URLs, as a location prints itself.
    pub paths: Vec<String>,
    /// `host` or `host:port`.
    pub hosts: Vec<String>,
    /// `scope` or `scope/key`.
    pub secrets: Vec<String>,
}

impl Reach {
    /// From now on, only this is allowed.
    pub fn enforce(self) {
        let _ = REACH.set(self);
    }

    fn has_path(&self, path: &str) -> bool {
        let real = |path: &str| if path.starts_with('/') { without_links(Path::new(path)) } else { Some(path.into()) };
        let Some(path) = real(path) else { return false };
        self.paths.iter().filter_map(|allowed| real(allowed)).any(|allowed| path.starts_with(allowed))
    }

    fn has_host(&self, address: &str, default_port: u16) -> bool {
        let Some((host, port)) = host_and_port(address) else { return false };
        let allows = |(name, only): (String, Option<u16>)| {
            name == host && only.is_none_or(|only| only == port.unwrap_or(default_port))
        };
        self.hosts.iter().filter_map(|allowed| host_and_port(allowed)).any(allows)
    }

    fn has_secret(&self, scope: &str, key: &str) -> bool {
        self.secrets.iter().any(|allowed| allowed.split_once('/').map_or(allowed == scope, |pair| pair == (scope, key)))
    }
}

/// Where the path leads, even if its last parts do not exist yet. `None` for `..` or a broken link among those.
fn without_links(path: &Path) -> Option<PathBuf> {
    match path.canonicalize() {
        Ok(real) => Some(real),
        Err(_) if path.is_symlink() => None,
        Err(_) => Some(without_links(path.parent()?)?.join(path.file_name()?)),
    }
}

fn host_and_port(address: &str) -> Option<(String, Option<u16>)> {
    let url =
        Url::parse(&if address.contains("://") { address.to_owned() } else { format!("tcp://{address}") }).ok()?;
    Some((url.host_str()?.to_lowercase(), url.port_or_known_default()))
}

fn check(allows: impl FnOnce(&Reach) -> bool, what: impl FnOnce() -> String, flag: &str) -> Result<()> {
    if REACH.get().is_none_or(allows) {
        return Ok(());
    }
    let error = Error::forbidden(format!("this server may not reach {}", what()));
    Err(error.with_help(format!("its operator can allow that with {flag}")))
}

/// `path` is absolute, or a URL. Symbolic links are followed.
pub fn check_path(path: &str) -> Result<()> {
    check(|reach| reach.has_path(path), || format!("the path {path}"), "--allow-path")
}

/// Opens a local file that SQL has named. It is judged once it is open, so a link that changes meanwhile gains nothing.
pub fn open(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    check_open(&file, path).map(|()| file)
}

/// Fails unless the file that was opened as `path` lies in an allowed place.
pub fn check_open(file: &File, path: &Path) -> io::Result<()> {
    let allows = |reach: &Reach| {
        let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        reach.has_path(&real.as_deref().unwrap_or(path).to_string_lossy())
    };
    check(allows, || format!("the path {}", path.display()), "--allow-path")
        .map_err(|error| io::Error::other(error.boxed()))
}

/// `address` is a URL, or `host[:port]`.
pub fn check_host(address: &str, default_port: u16) -> Result<()> {
    let shown = || {
        let (host, port) = host_and_port(address).unwrap_or_default();
        format!("the host {host}:{}", port.unwrap_or(default_port))
    };
    check(|reach| reach.has_host(address, default_port), shown, "--allow-host")
}

pub fn check_secret(scope: &str, key: &str) -> Result<()> {
    check(|reach| reach.has_secret(scope, key), || format!("secret('{scope}', '{key}')"), "--allow-secret")
}

pub fn secrets_folder() -> PathBuf {
    std::env::var_os("ALLUVIUM_SECRETS_DIR").unwrap_or("/run/secrets".into()).into()
}

/// `secret(scope, key)`. Only the worker that needs one looks it up, so it reaches neither the catalog nor the lake.
pub fn secret(scope: &str, key: &str) -> Result<String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c != '.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
    };
    if !is_name(scope) || !is_name(key) {
        return Err(Error::invalid(
            "a secret's scope and key may hold only letters, digits and `-_.@`, and cannot start with a dot",
        ));
    }
    check_secret(scope, key)?;
    let variable = format!("ALLUVIUM_SECRET_{scope}_{key}").to_uppercase().replace(['-', '.', '@'], "_");
    let file = secrets_folder().join(scope).join(key);
    let missing = |error| {
        Error::failed(format!("secret('{scope}', '{key}') cannot be read from {}: {error}", file.display()))
            .with_help(format!("put it in that file or in the variable {variable}, where the workers run"))
    };
    let from_file = || std::fs::read_to_string(&file).map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
    let value = std::env::var(&variable).or_else(|_| from_file()).map_err(missing)?;
    remember(&value);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_match() {
        let list = |text: &str| text.split(' ').map(str::to_owned).collect();
        let reach =
            Reach { paths: list("/data/in s3://b/p"), hosts: list("kafka Sqs.test:443"), secrets: list("a b/k") };
        assert!(reach.has_path("/data/in") && reach.has_path("/data/in/x") && reach.has_path("s3://b/p/x"));
        assert!(!["/data/inner", "/data/in/../x", "s3://b/px", "s3://bb/p"].iter().any(|path| reach.has_path(path)));
        assert!(reach.has_host("SSL://kafka:9", 0) && reach.has_host("https://sqs.test/q", 0));
        assert!(
            !["kafka.test", "http://sqs.test", "https://sqs.test@x.test"].iter().any(|host| reach.has_host(host, 0))
        );
        assert!(reach.has_secret("a", "x") && reach.has_secret("b", "k") && !reach.has_secret("b", "x"));
    }
}
