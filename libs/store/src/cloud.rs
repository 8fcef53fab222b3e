//! Clients for S3, Azure and Google Cloud Storage, set up from the providers' usual environment variables.
//!
//! Without keys, these clients ask the machine's metadata address for some. That happens only if the user asks for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use url::Url;

use crate::listings::Connector;
use crate::profile::Profile;

/// No request carries more than a few megabytes, so this allows for a slow line that several share.
const TIMEOUT: &str = "2m";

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
            .for_each(|(_, value)| alluvium_core::secrets::remember(value));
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
        let builder = self.s3()?.ok_or_else(|| {
            Error::invalid(format!("there are no credentials for {service}")).with_help(
                "set AWS_ACCESS_KEY_ID, AWS_PROFILE or `awsAccessKey`, or pass --instance-credentials to use this machine's role",
            )
        })?;
        Ok(builder.with_bucket_name("none").build()?.credentials().clone())
    }

    /// `None` if it would have no keys.
    fn s3(&self) -> Result<Option<AmazonS3Builder>> {
        let has_keys = self.aws_keys.is_some() || self.get("aws_access_key_id").is_some();
        let region = self.get("aws_region").or(self.get("aws_default_region"));
        let profile = if has_keys { Profile::default() } else { Profile::find(region)? };
        let builder = profile.region.into_iter().fold(self.plain_s3(), AmazonS3Builder::with_region);
        Ok(match self.aws_keys.clone().or(profile.keys) {
            Some(keys) => Some(builder.with_credentials(keys)),
            None => (has_keys || self.instance_credentials).then_some(builder),
        })
    }

    fn plain_s3(&self) -> AmazonS3Builder {
        let builder = AmazonS3Builder::new()
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), TIMEOUT)
            .with_http_connector(Connector);
        self.known("aws_").fold(builder, |builder, (key, value)| builder.with_config(key, value))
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
        // A location goes on trying for longer, and after more kinds of fault.
        let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        Ok(match base.scheme() {
            "s3" | "s3a" => {
                let builder = match self.s3()? {
                    Some(builder) => builder,
                    None => {
                        self.require(base, &["aws_access_key_id"], "aws_skip_signature").map(|()| self.plain_s3())?
                    }
                };
                Arc::new(builder.with_url(base.as_str()).with_retry(retry).build()?)
            }
            "abfs" | "abfss" | "az" | "azure" | "wasb" | "wasbs" => {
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
                let builder = self.known("azure_").fold(
                    MicrosoftAzureBuilder::new()
                        .with_config(AzureConfigKey::Client(ClientConfigKey::Timeout), TIMEOUT)
                        .with_http_connector(Connector),
                    |builder, (key, value)| builder.with_config(key, value),
                );
                let builder = match base.host_str().and_then(|host| host.strip_suffix(".blob.core.windows.net")) {
                    Some(account) => builder.with_account(account).with_container_name(base.username()),
                    None => builder.with_url(base.as_str()),
                };
                Arc::new(builder.with_retry(retry).build()?)
            }
            "gs" => {
                self.require(
                    base,
                    &["google_application_credentials", "google_service_account", "google_service_account_key"],
                    "google_skip_signature",
                )?;
                let builder = self.known("google_").fold(
                    GoogleCloudStorageBuilder::new()
                        .with_config(GoogleConfigKey::Client(ClientConfigKey::Timeout), TIMEOUT)
                        .with_http_connector(Connector),
                    |builder, (key, value)| builder.with_config(key, value),
                );
                Arc::new(builder.with_url(base.as_str()).with_retry(retry).build()?)
            }
            other => {
                let error = Error::invalid(format!("paths that start with `{other}:` are not supported"));
                return Err(error.with_help(
                    "use a local path, s3://, abfss://, wasbs://, az:// or gs://, or map the path with --mount",
                ));
            }
        })
    }
}
