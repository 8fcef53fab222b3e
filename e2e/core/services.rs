//! The examples, in one process and as four.

use std::fs;
use std::process::Command;

use futures::StreamExt;
use tonic::transport::Channel;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::harness::cluster::block_on;
use crate::harness::process::Running;
use crate::harness::{Project, repository, wait_until};

/// Returns the process and its address.
fn serve(project: &Project, arguments: &[&str]) -> (Running, String) {
    let mut service =
        Running::start(project.command(&[&["serve", "--port", "0", "--allow-unauthenticated"], arguments].concat()));
    wait_until("the service listens", || service.stdout().ends_with('\n') || service.has_ended());
    let address =
        service.stdout().split_whitespace().nth(1).unwrap_or_else(|| panic!("{}", service.stderr())).to_owned();
    (service, address)
}

async fn assert_healthy_and_described(address: String, service: &str) {
    let channel = Channel::from_shared(address).unwrap().connect().await.unwrap();
    let health =
        HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.to_owned() }).await.unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);
    let questions =
        [MessageRequest::ListServices(String::new()), MessageRequest::FileContainingSymbol(service.to_owned())];
    let requests = futures::stream::iter(
        questions.map(|question| ServerReflectionRequest { host: String::new(), message_request: Some(question) }),
    );
    let answers = ServerReflectionClient::new(channel).server_reflection_info(requests).await.unwrap().into_inner();
    let answers: Vec<_> = answers.map(|answer| answer.unwrap().message_response.unwrap()).collect().await;
    assert!(
        matches!(&answers[0], MessageResponse::ListServicesResponse(list) if list.service.iter().any(|listed| listed.name == service))
    );
    assert!(matches!(&answers[1], MessageResponse::FileDescriptorResponse(_)));
}

#[test]
fn the_shop_runs_on_four_processes() {
    let shop = repository().join("examples/shop");
    let project = Project::new(&fs::read_to_string(shop.join("pipeline.sql")).unwrap());
    let (catalog, server) = serve(&project, &["catalog"]);
    let workers = ["ingest", "transform", "merge"].map(|name| serve(&project, &[name, "--server", &server]));
    for (_, address) in &workers {
        wait_until("the worker is ready", || {
            project.command(&["ready", "--server", address]).output().unwrap().status.success()
        });
    }
    block_on(assert_healthy_and_described(server.clone(), "alluvium.v1.CatalogService"));
    for (_, address) in &workers {
        block_on(assert_healthy_and_described(address.clone(), "arrow.flight.protocol.FlightService"));
    }

    for source in fs::read_dir(shop.join("drops")).unwrap().flat_map(|drop| fs::read_dir(drop.unwrap().path()).unwrap())
    {
        fs::create_dir_all(project.path("landing").join(source.unwrap().file_name())).unwrap();
    }
    project.start_on_pipeline("deploy", &["--server", &server]).wait().succeeded();
    let mut drops: Vec<_> = fs::read_dir(shop.join("drops")).unwrap().map(|drop| drop.unwrap().path()).collect();
    drops.sort();
    for drop in drops {
        assert!(
            Command::new("cp").arg("-R").arg(drop.join(".")).arg(project.path("landing")).status().unwrap().success()
        );
        project.call(&["start", "pipeline", "--wait", "--server", &server]).succeeded();
    }
    for file in fs::read_dir(shop.join("expected")).unwrap().map(|file| file.unwrap().path()) {
        project.table(file.file_stem().unwrap().to_str().unwrap()).is(&fs::read_to_string(&file).unwrap());
    }
    project
        .call(&["sql", "SELECT DISTINCT strategy FROM system.batches", "--server", &server])
        .succeeded()
        .says("merge");
    project.call(&["status", "--server", &server]).succeeded().says("pipeline +done");
    project.call(&["status", "pipelin", "--server", &server]).exited(1).says("did you mean `pipeline`");
    project.call(&["events", "--server", &server]).succeeded().says("update_ended");
    for (worker, _) in workers {
        worker.interrupt().succeeded();
    }
    catalog.interrupt().succeeded();
}

#[test]
fn the_readmes_example_shows_only_the_change_being_processed() {
    let (scratch, mut command) = (tempfile::tempdir().unwrap(), Command::new(repository().join("examples/shop/run")));
    command.env("ALLUVIUM", env!("CARGO_BIN_EXE_alluvium")).env("TMPDIR", scratch.path());
    Running::start(command).wait().succeeded().says(r"revenue_by_country +\| 2 +\| incremental");
}
