//! Clients for S3, Azure and Google Cloud Storage, set up from the providers' usual environment variables.
//!
//! Without keys, these clients ask the machine's metadata address for some. That happens only if the user asks for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alluvium_api::{Error, Result};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ObjectStore, RetryConfig};
use url::Url;

/// Holds secrets, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct CloudSettings {
    /// The `AWS_`, `AZURE_` and `GOOGLE_` variables, by their names in lower case.
    variables: Arc<BTreeMap<String, String>>,
    instance_credentials: bool,
    /// Takes the place of the keys in the variables, as those of an assumed role do.
    pub aws_keys: Option<object_store::aws::AwsCredentialProvider>,
}

impl CloudSettings {
    pub fn new(variables: impl IntoIterator<Item = (String, String)>, instance_credentials: bool) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.to_lowercase(), value));
        let is_cloud = |name: &str| ["aws_", "azure_", "google_"].iter().any(|prefix| name.starts_with(prefix));
        let variables: BTreeMap<_, _> = variables.filter(|(name, value)| is_cloud(name) && !value.is_empty()).collect();
        let is_secret = |name: &str| ["_key", "_token", "_secret"].iter().any(|end| name.ends_with(end));
        variables
            .iter()
            .filter(|(name, _)| is_secret(name))
            .for_each(|(_, value)| alluvium_api::secrets::remember(value));
        Self { variables: Arc::new(variables), instance_credentials, aws_keys: None }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// `None` takes the variable away.
    pub fn set(&mut self, name: &str, value: Option<&str>) {
        let variables = Arc::make_mut(&mut self.variables);
        match value {
            Some(value) => variables.insert(name.to_owned(), value.to_owned()),
            None => variables.remove(name),
        };
    }

    /// The keys that an S3 client would have, for the client of another AWS service.
    pub fn aws_credentials(&self, service: &str) -> Result<object_store::aws::AwsCredentialProvider> {
        if let Some(keys) = &self.aws_keys {
            return Ok(keys.clone());
        } else if !self.instance_credentials && self.get("aws_access_key_id").is_none() {
            return Err(Error::invalid(format!("there are no credentials for {service}")).with_help(
                "set AWS_ACCESS_KEY_ID or `awsAccessKey`, or pass --instance-credentials to use this machine's role",
            ));
        }
        let builder =
            self.known("aws_").fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
        Ok(builder.with_bucket_name("none").build()?.credentials().clone())
    }

    /// The settings of one provider that its client knows.
    fn known<K: std::str::FromStr>(&self, prefix: &'static str) -> impl Iterator<Item = (K, &String)> {
        self.variables
            .iter()
            .filter(move |(name, _)| name.starts_with(prefix))
            .filter_map(|(name, value)| Some((name.parse().ok()?, value)))
    }

    fn require(&self, base: &Url, any_of: &[&str], anonymous: &str) -> Result<()> {
        if self.instance_credentials
            || self.get(anonymous) == Some("true")
            || any_of.iter().any(|name| self.get(name).is_some())
        {
            return Ok(());
        }
        Err(Error::invalid(format!("there are no credentials for {base}")).with_help(format!(
            "set {}, or {}=true for public data; pass --instance-credentials to use this machine's role; or read the data \
             from somewhere else with --mount",
            any_of[0].to_uppercase(),
            anonymous.to_uppercase()
        )))
    }

    pub(crate) fn open(&self, base: &Url) -> Result<Arc<dyn ObjectStore>> {
        // The catalog retries whole tasks, so a client need only ride out short faults.
        let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        Ok(match base.scheme() {
            "s3" | "s3a" => {
                self.require(base, &["aws_access_key_id"], "aws_skip_signature")?;
                let builder = self
                    .known("aws_")
                    .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
                let builder = self.aws_keys.iter().cloned().fold(builder, AmazonS3Builder::with_credentials);
                Arc::new(builder.with_url(base.as_str()).with_retry(retry).build()?)
            }
            "abfs" | "abfss" | "az" | "azure" => {
                let has_principal = ["azure_client_id", "azure_tenant_id"].iter().all(|name| self.get(name).is_some());
                let keys = [
                    "azure_storage_account_key",
                    "azure_storage_access_key",
                    "azure_storage_sas_key",
                    "azure_storage_sas_token",
                    "azure_storage_token",
                    "azure_client_secret",
                ];
                self.require(base, &keys[..keys.len() - usize::from(!has_principal)], "azure_skip_signature")?;
                let builder = self
                    .known("azure_")
                    .fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
                Arc::new(builder.with_url(base.as_str()).with_retry(retry).build()?)
            }
            "gs" => {
                self.require(
                    base,
                    &["google_application_credentials", "google_service_account", "google_service_account_key"],
                    "google_skip_signature",
                )?;
                let builder = self
                    .known("google_")
                    .fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
                Arc::new(builder.with_url(base.as_str()).with_retry(retry).build()?)
            }
            other => {
                let error = Error::invalid(format!("paths that start with `{other}:` are not supported"));
                return Err(
                    error.with_help("use a local path, s3://, abfss://, az:// or gs://, or map the path with --mount")
                );
            }
        })
    }
}
