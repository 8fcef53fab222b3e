//! The tokens of a server that was given none. They are kept where only the user who started it can read them.
//!
//! `tokens` has them as `--tokens` would. Beside it, a server keeps the admin token in a file for each address that it listens
//! on, and holds a lock on that file. So a client never sends the token to a port that someone else has taken over.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use alluvium_api::access::Tokens;
use alluvium_core::{Error, Result};

#[derive(Clone)]
pub struct Owner {
    folder: PathBuf,
    pub tokens: Tokens,
    pub admin: String,
}

/// The file of one address. It goes when this is dropped.
pub struct Notice {
    path: PathBuf,
    _locked: File,
}

/// The same whatever HOME and TMPDIR are, so that a service or a cron job finds it too.
pub(crate) fn folder() -> PathBuf {
    format!("/tmp/alluvium-{}", rustix::process::geteuid().as_raw()).into()
}

/// Anyone can make a folder or a link of that name first.
fn is_private(folder: &PathBuf) -> bool {
    let is_own = |found: fs::Metadata| {
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o077 == 0
    };
    fs::symlink_metadata(folder).is_ok_and(is_own)
}

fn name_of(address: SocketAddr) -> String {
    if address.ip() == Ipv4Addr::LOCALHOST {
        address.port().to_string()
    } else {
        format!("{}-{}", address.ip(), address.port())
    }
}

impl Owner {
    /// Makes the tokens if there are none yet. All the user's servers share them, so that workers can join a catalog.
    pub fn open() -> Result<Self> {
        let folder = folder();
        let made = DirBuilder::new().mode(0o700).create(&folder);
        if !is_private(&folder) {
            let why = made
                .err()
                .filter(|_| !folder.exists())
                .map_or("it is not yours alone".to_owned(), |error| error.to_string());
            return Err(Error::failed(format!("the server's token cannot be kept in {}: {why}", folder.display()))
                .with_help("remove it, or pass --tokens"));
        }
        let (path, mut text) = (folder.join("tokens"), String::new());
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
        file.lock()?;
        if file.read_to_string(&mut text)? == 0 {
            text = format!("admin {}\nworker {}\n", Tokens::random(), Tokens::random());
            file.write_all(text.as_bytes())?;
        }
        let admin = text.lines().find_map(|line| line.strip_prefix("admin ")).unwrap_or_default().trim().to_owned();
        Ok(Self { tokens: Tokens::parse(&path.display().to_string(), &text)?, folder, admin })
    }

    /// For an address that this process has bound.
    pub fn announce(&self, address: SocketAddr) -> Result<Notice> {
        let path = self.folder.join(name_of(address));
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        file.write_all(self.admin.as_bytes())?;
        file.lock()?;
        Ok(Notice { path, _locked: file })
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// `None` unless the URL is on loopback.
pub fn loopback(url: &str) -> Option<SocketAddr> {
    let url = url::Url::parse(url.trim()).ok()?;
    let ip = match url.host_str()? {
        "localhost" => IpAddr::from(Ipv4Addr::LOCALHOST),
        host => host.trim_matches(['[', ']']).parse().ok()?,
    };
    Some(SocketAddr::new(ip, url.port_or_known_default()?)).filter(|_| ip.is_loopback())
}

/// If this user's servers listen at all these URLs: their token, and the URLs with no name that could lead elsewhere.
pub fn find(urls: &str) -> Option<(String, String)> {
    let folder = Some(folder()).filter(is_private)?;
    let token = |url: &str| {
        let file = File::open(folder.join(name_of(loopback(url)?))).ok()?;
        file.try_lock_shared().is_err().then(|| std::io::read_to_string(file).ok())?
    };
    Some((
        urls.split(',').map(token).collect::<Option<Vec<_>>>()?.pop()?,
        urls.replace("http://localhost", "http://127.0.0.1"),
    ))
}
