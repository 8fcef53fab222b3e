//! `alluvium serve`.

use std::io::IsTerminal;
use std::time::Duration;

use alluvium_api::access::Tokens;
use alluvium_api::{Credentials, Gate, Network};
use alluvium_catalog::Mode;
use alluvium_core::reach::Reach;
use alluvium_core::{Error, Result};
use alluvium_store::Stores;
use alluvium_transform::Limits;

use super::connection::{self, Access};
use crate::arguments::{Keys, Serve};
use crate::host::{Host, Listen, Part, Setup};
use crate::owner::Owner;
use crate::{Exit, display};

const MAX_STATEMENT_BYTES: usize = 1 << 20;

pub(super) async fn serve(arguments: Serve) -> Result<Exit> {
    let setup = setup(&arguments)?;
    reach(&arguments, &setup.lake.stores)?.into_iter().for_each(Reach::enforce);
    python_policy(&arguments).enforce();
    alluvium_telemetry::metrics::watch_memory(setup.memory);
    // Output that is kept, as in a log, may be read by others.
    let token = setup
        .owner
        .as_ref()
        .filter(|_| std::io::stdout().is_terminal())
        .map(|owner| format!("#token={}", owner.admin))
        .unwrap_or_default();
    let mut interrupted = Box::pin(super::interruption()?);
    let mut host = tokio::select! {
        host = Host::start(setup) => host?,
        () = &mut interrupted => return Ok(Exit::Done),
    };
    let mut lines: Vec<_> = host.addresses.iter().map(|(part, address)| format!("{} {address}", part.name())).collect();
    lines.extend(
        host.addresses
            .iter()
            .filter(|(part, _)| *part == Part::Catalog)
            .map(|(_, address)| format!("page {address}/{token}")),
    );
    lines.extend(host.postgres.map(|address| format!("postgres postgresql://{address}")));
    let addresses =
        lines.iter().filter_map(|line| line.split_once(' ')).map(|(name, address)| (name.to_owned(), address.into()));
    display::answer(&lines.join("\n"), serde_json::Value::Object(addresses.collect()))?;
    let result = tokio::select! {
        () = interrupted => Ok(()),
        failure = host.failure() => failure,
    };
    // A second signal does not wait.
    tokio::select! {
        () = host.drain(Duration::from_secs(arguments.drain_seconds)) => {}
        () = super::interruption()? => {}
    }
    result.map(|()| Exit::Done)
}

fn setup(arguments: &Serve) -> Result<Setup> {
    let ip = arguments.listen;
    if !ip.is_loopback() && arguments.tokens.is_none() && !arguments.allow_unauthenticated {
        let error = Error::invalid(format!("anyone who can reach {ip} could read and change every table"));
        return Err(error.with_help(
            "pass --tokens, listen on loopback, or pass --allow-unauthenticated on a network that you trust",
        ));
    }
    let read = |file| Tokens::parse(&std::path::Path::display(file).to_string(), &Keys::text(file)?);
    let (tokens, tls) = (arguments.tokens.as_deref().map(read).transpose()?, arguments.server.keys.read()?.tls);
    let owner = (tokens.is_none() && !arguments.allow_unauthenticated).then(Owner::open).transpose()?;
    let (tokens, server) = (tokens.or(owner.as_ref().map(|owner| owner.tokens.clone())), &arguments.server.server);
    let has_catalog = arguments.services.is_empty() || arguments.services.contains(&Part::Catalog);
    if owner.is_some() && !has_catalog && server.split(',').any(|url| crate::owner::loopback(url).is_none()) {
        let error = Error::invalid(format!("the catalog at {server} cannot know a token that is made on this machine"));
        return Err(error.with_help("pass the catalog's --tokens, or --allow-unauthenticated if it has none"));
    }
    let token = tokens.as_ref().and_then(|tokens| tokens.own.clone()).unwrap_or(Gate::NO_TOKEN.to_owned());
    let advertise = arguments.advertise.clone().or_else(|| ip.is_unspecified().then(alluvium_telemetry::host_name));

    let mut setup = connection::setup(&arguments.storage, Access::RunsPipelines)?;
    if !arguments.services.is_empty() {
        setup.parts.clone_from(&arguments.services);
    }
    (setup.catalog.mode, setup.catalog.lease) = (Mode::Server, Duration::from_secs(arguments.lease_seconds));
    let (at_once, time) = (arguments.max_queries as usize, Duration::from_secs(arguments.query_seconds.into()));
    let host_names = arguments.host_name.iter().chain(&advertise).cloned().collect();
    Ok(Setup {
        listen: Listen::Tcp { ip, port: arguments.port, advertise },
        split_bytes: arguments.split_bytes,
        limits: Limits { at_once, time, statement_bytes: MAX_STATEMENT_BYTES },
        network: Network::new(Credentials { token: Some(token), tls: tls.clone() })?,
        gate: Gate { tokens, tls, host_names, max_requests: Some(arguments.max_requests as usize), auditor: None },
        postgres: arguments.postgres_port.map(|port| (ip, port).into()),
        server: server.clone(),
        owner,
        ..setup
    })
}

fn python_policy(arguments: &Serve) -> alluvium_interpreter::Policy {
    let home = |name| std::env::home_dir().map(|home| home.join(name));
    let named = [
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AZURE_FEDERATED_TOKEN_FILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ];
    let hidden = [crate::owner::folder(), alluvium_core::reach::secrets_folder()]
        .into_iter()
        .chain(arguments.tokens.clone())
        .chain(arguments.server.keys.secret_files())
        .chain(named.into_iter().filter_map(std::env::var_os).map(Into::into))
        .chain([".aws", ".azure", ".config/gcloud"].into_iter().filter_map(home))
        .chain(arguments.hide_from_python.iter().cloned());
    let hidden = hidden.filter(|path| !path.as_os_str().is_empty()).collect();
    alluvium_interpreter::Policy {
        is_allowed: arguments.allow_python,
        hidden: (!arguments.python_unconfined).then_some(hidden),
    }
}

/// `None` for a plain server on loopback, whose user could read the same things without it.
fn reach(arguments: &Serve, stores: &Stores) -> Result<Option<Reach>> {
    let given = |list: &[String]| list.iter().filter(|item| !item.is_empty()).cloned().collect::<Vec<_>>();
    let locate = |path: String| {
        if path.contains("://") && !path.starts_with("file:") {
            Ok(path)
        } else {
            stores.locate(&path).map(|at| at.to_string())
        }
    };
    let paths = given(&arguments.allow_path).into_iter().map(locate).collect::<Result<_>>()?;
    let reach = Reach { paths, hosts: given(&arguments.allow_host), secrets: given(&arguments.allow_secret) };
    let has_lists = [&reach.paths, &reach.hosts, &reach.secrets].iter().any(|list| !list.is_empty());
    Ok((has_lists || arguments.tokens.is_some() || !arguments.listen.is_loopback()).then_some(reach))
}
