//! Servers that stand in for a cloud. Each test starts its own, on loopback, from the program that a variable names.

use std::net::TcpListener;
use std::process::Command;

use alluvium_store::{CloudSettings, Stores};
use serde_json::Value;

use crate::harness::cluster::block_on;
use crate::harness::process::Running;
use crate::harness::{Project, wait_until};

pub struct Server {
    pub url: String,
    _process: Running,
    _folder: tempfile::TempDir,
}

const KEYS: [(&str, &str); 3] =
    [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "tester-key"), ("AWS_REGION", "us-east-1")];

fn program(variable: &str) -> (Command, tempfile::TempDir) {
    let mut command =
        Command::new(std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} must name the server's program")));
    let folder = tempfile::tempdir().unwrap();
    command
        .env_clear()
        .envs(KEYS)
        .env("HOME", folder.path())
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .current_dir(folder.path());
    (command, folder)
}

fn free_ports<const N: usize>() -> [u16; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|listener| listener.local_addr().unwrap().port())
}

impl Server {
    /// Kinesis, SQS and S3.
    pub fn moto() -> Self {
        let ((mut command, folder), [port]) = (program("ALLUVIUM_TEST_MOTO"), free_ports());
        command.args(["-H", "127.0.0.1", "-p", &port.to_string()]);
        let server =
            Self { url: format!("http://127.0.0.1:{port}"), _process: Running::start(command), _folder: folder };
        wait_until("moto listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }

    /// S3, with the bucket `bucket`.
    pub fn seaweedfs() -> Self {
        let ((mut command, folder), ports) = (program("ALLUVIUM_TEST_WEED"), free_ports::<8>());
        command.args([
            "server",
            "-s3",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]);
        command.args([
            "-master.volumeSizeLimitMB=64",
            "-volume.max=64",
            "-filer.localSocket=filer.sock",
            "-s3.localSocket=s3.sock",
        ]);
        for (part, ports) in ["s3", "master", "volume", "filer"].iter().zip(ports.chunks(2)) {
            command.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
        }
        let server =
            Self { url: format!("http://127.0.0.1:{}", ports[0]), _process: Running::start(command), _folder: folder };
        wait_until("SeaweedFS listens", || std::net::TcpStream::connect(("127.0.0.1", ports[0])).is_ok());
        wait_until("SeaweedFS takes an object", || server.try_put("bucket/ready", "yes").is_ok());
        server
    }

    pub fn env(&self) -> Vec<(String, String)> {
        let place = [("AWS_ENDPOINT_URL", self.url.as_str()), ("AWS_ALLOW_HTTP", "true")];
        KEYS.iter().chain(&place).map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    pub fn project(&self, sql: &str) -> Project {
        let mut project = Project::new(sql);
        project.env = self.env();
        project
    }

    fn try_put(&self, path: &str, content: impl Into<Vec<u8>>) -> alluvium_core::Result<()> {
        let (location, content) =
            (Stores::new(CloudSettings::new(self.env(), false)).locate(&format!("s3://{path}"))?, content.into());
        block_on(async move { location.write(content).await })
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.try_put(path, content).unwrap();
    }

    /// A request that moto takes for one to `service`. It checks no signature.
    pub fn request(&self, method: &str, path: &str, service: &str, target: Option<&str>, body: String) -> String {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let signature = format!(
            "AWS4-HMAC-SHA256 Credential=tester/20240301/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        let mut request = client
            .request(method.parse().unwrap(), format!("{}/{path}", self.url))
            .header("authorization", signature)
            .body(body);
        if let Some(target) = target {
            request = request.header("x-amz-target", target).header("content-type", "application/x-amz-json-1.0");
        }
        block_on(async move {
            let response = request.send().await.unwrap();
            let (status, text) = (response.status(), response.text().await.unwrap());
            assert!(status.is_success(), "{text}");
            text
        })
    }

    pub fn sqs(&self, action: &str, body: Value) -> Value {
        serde_json::from_str(&self.request("POST", "", "sqs", Some(&format!("AmazonSQS.{action}")), body.to_string()))
            .unwrap_or_default()
    }

    pub fn kinesis(&self, action: &str, body: Value) -> Value {
        let target = format!("Kinesis_20131202.{action}");
        serde_json::from_str(&self.request("POST", "", "kinesis", Some(&target), body.to_string())).unwrap_or_default()
    }
}
