//! Clients for AWS, from a source's options and otherwise from the environment. They get their keys as the S3 client does.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use alluvium_core::{Error, Result, reach, world};
use alluvium_pipeline::Files;
use alluvium_store::{CloudSettings, Stores};
use alluvium_worker::Worker;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::future;
use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::config::timeout::TimeoutConfig;
use aws_sdk_sqs::config::{BehaviorVersion, Credentials, ProvideCredentials, Region};
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use object_store::aws::{AwsCredential, AwsCredentialProvider};

use crate::secrets::Revealed;

/// Options, and the variables that they stand in for.
const VARIABLES: &[(&str, &str)] = &[
    ("region", "aws_region"),
    ("endpoint", "aws_endpoint"),
    ("awsAccessKey", "aws_access_key_id"),
    ("awsSecretKey", "aws_secret_access_key"),
    ("awsSessionToken", "aws_session_token"),
    ("azureAccountKey", "azure_storage_account_key"),
];
/// Half of the hour for which a role's keys are good.
const ROLE_LIFE: Duration = Duration::from_secs(1800);
const CALL_TIME: Duration = Duration::from_secs(60);

fn settings(worker: &Worker, options: &Revealed) -> Result<CloudSettings> {
    options.get("endpoint").into_iter().try_for_each(|endpoint| reach::check_host(endpoint, 443))?;
    // The region becomes part of a host's name.
    if options.get("region").is_some_and(|region| !region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')) {
        return Err(Error::invalid("`region` may hold only letters, digits and hyphens"));
    }
    let mut settings = worker.lake.stores.cloud().clone();
    // What goes with the environment's keys or endpoint does not go with the source's own.
    if options.get("awsAccessKey").is_some() {
        settings.set("aws_session_token", None);
    }
    if let Some(endpoint) = options.get("endpoint") {
        ["aws_endpoint_url", "aws_endpoint_url_s3"].into_iter().for_each(|name| settings.set(name, None));
        settings.set("aws_allow_http", endpoint.starts_with("http://").then_some("true"));
    }
    for (variable, value) in VARIABLES.iter().filter_map(|(option, variable)| Some((variable, options.get(option)?))) {
        settings.set(variable, Some(value));
    }
    if let Some(arn) = options.get("roleArn") {
        settings.aws_keys = Some(Arc::new(Role::new(arn, &settings, options)?));
    }
    Ok(settings)
}

/// The temporary keys of a role, which is assumed with the keys that the source would otherwise use.
#[derive(Debug)]
struct Role {
    request: aws_sdk_sts::operation::assume_role::builders::AssumeRoleFluentBuilder,
    /// With when they are to be renewed.
    keys: tokio::sync::Mutex<Option<(Instant, Arc<AwsCredential>)>>,
}

impl Role {
    fn new(arn: &str, settings: &CloudSettings, options: &Revealed) -> Result<Self> {
        let region = region(settings, None)?;
        let from_environment = || settings.get("aws_endpoint_url_sts").or(settings.get("aws_endpoint_url"));
        let endpoint = options.get("stsEndpoint").or_else(from_environment).map(str::to_owned);
        reach::check_host(&endpoint.clone().unwrap_or(format!("sts.{region}.amazonaws.com")), 443)?;
        let mut config = aws_sdk_sts::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .credentials_provider(Keys(settings.aws_credentials("STS")?))
            .region(region)
            .timeout_config(TimeoutConfig::builder().operation_timeout(CALL_TIME).build());
        config.set_endpoint_url(endpoint);
        let request = aws_sdk_sts::Client::from_conf(config.build())
            .assume_role()
            .role_arn(arn)
            .role_session_name(options.get("roleSessionName").unwrap_or("alluvium"))
            .set_external_id(options.get("roleExternalId").map(str::to_owned));
        Ok(Self { request, keys: Default::default() })
    }

    async fn assume(&self) -> Result<AwsCredential> {
        let answer = self
            .request
            .clone()
            .send()
            .await
            .map_err(|fault| error(fault).context("cannot assume the role of `roleArn`"))?;
        let keys = answer.credentials.ok_or_else(|| Error::failed("STS gave no keys for the role of `roleArn`"))?;
        [&keys.secret_access_key, &keys.session_token]
            .into_iter()
            .for_each(|secret| alluvium_core::secrets::remember(secret));
        Ok(AwsCredential {
            key_id: keys.access_key_id,
            secret_key: keys.secret_access_key,
            token: Some(keys.session_token),
        })
    }
}

#[async_trait::async_trait]
impl object_store::CredentialProvider for Role {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut known = self.keys.lock().await;
        if let Some((_, keys)) = known.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Ok(keys.clone());
        }
        let keys = self
            .assume()
            .await
            .map_err(|error| object_store::Error::Generic { store: "STS", source: error.boxed() })?;
        Ok(known.insert((Instant::now() + ROLE_LIFE, Arc::new(keys))).1.clone())
    }
}

pub fn stores(worker: &Worker, files: &Files) -> Result<Stores> {
    if !VARIABLES
        .iter()
        .map(|(option, _)| *option)
        .chain(["roleArn"])
        .any(|option| files.options.0.contains_key(option))
    {
        return Ok(worker.lake.stores.clone());
    }
    Ok(worker.lake.stores.with_cloud(settings(worker, &Revealed::new(&files.options)?)?))
}

#[derive(Debug)]
struct Keys(AwsCredentialProvider);

impl ProvideCredentials for Keys {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let keys = self.0.get_credential().await.map_err(CredentialsError::provider_error)?;
            keys.token.iter().chain([&keys.secret_key]).for_each(|secret| alluvium_core::secrets::remember(secret));
            // The provider renews keys that expire, so it is asked again often.
            let until = SystemTime::from(world::now()) + Duration::from_secs(60);
            Ok(Credentials::new(&keys.key_id, &keys.secret_key, keys.token.clone(), Some(until), "alluvium"))
        })
    }
}

fn region(settings: &CloudSettings, fallback: Option<&str>) -> Result<Region> {
    let name = fallback.or(settings.get("aws_region")).or(settings.get("aws_default_region"));
    let missing = || Error::invalid("the AWS region is not known").with_help("give `region`, or set AWS_REGION");
    Ok(Region::new(name.ok_or_else(missing)?.to_owned()))
}

pub fn kinesis(worker: &Worker, options: &Revealed) -> Result<aws_sdk_kinesis::Client> {
    let settings = settings(worker, options)?;
    let mut config = aws_sdk_kinesis::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .credentials_provider(Keys(settings.aws_credentials("Kinesis")?))
        .region(region(&settings, None)?)
        .retry_config(RetryConfig::standard().with_max_attempts(5))
        .timeout_config(TimeoutConfig::builder().operation_timeout(CALL_TIME).build());
    let from_environment = || settings.get("aws_endpoint_url_kinesis").or(settings.get("aws_endpoint_url"));
    let endpoint = options.get("endpoint").or_else(from_environment).map(str::to_owned);
    reach::check_host(&endpoint.clone().unwrap_or(format!("kinesis.{}.amazonaws.com", region(&settings, None)?)), 443)?;
    config.set_endpoint_url(endpoint);
    Ok(aws_sdk_kinesis::Client::from_conf(config.build()))
}

/// The queue's URL says where SQS is, unless `endpoint` does.
pub fn sqs(worker: &Worker, options: &Revealed, queue: &str, endpoint: Option<&str>) -> Result<aws_sdk_sqs::Client> {
    let url = url::Url::parse(queue).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::invalid(format!("`queueUrl` must be a URL, not `{queue}`")))?;
    reach::check_host(endpoint.unwrap_or(queue), 443)?;
    let in_host =
        url.domain().and_then(|host| host.strip_prefix("sqs.")?.split_once(".amazonaws.com")).map(|(region, _)| region);
    let settings = settings(worker, options)?;
    let config = aws_sdk_sqs::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .credentials_provider(Keys(settings.aws_credentials("SQS")?))
        .region(region(&settings, in_host)?)
        .endpoint_url(endpoint.map_or_else(|| url.origin().ascii_serialization(), str::to_owned))
        .timeout_config(TimeoutConfig::builder().operation_timeout(CALL_TIME).build());
    Ok(aws_sdk_sqs::Client::from_conf(config.build()))
}

/// What the service refuses is the user's to fix. Throttling, and faults of the network or the service, pass.
pub fn error<E: ProvideErrorMetadata + std::error::Error + 'static>(error: SdkError<E>) -> Error {
    let is_refusal = error.raw_response().is_some_and(|response| response.status().is_client_error());
    let is_passing =
        |code: &str| ["Throttl", "Exceeded", "ExpiredIterator", "OverLimit"].iter().any(|word| code.contains(word));
    let text = |code| format!("{code}: {}", error.message().unwrap_or_default());
    let worded = match error.code() {
        Some(code) if is_refusal && !is_passing(code) => Error::failed(text(code)),
        Some(code) => Error::unavailable(text(code)),
        None => {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            Error::unavailable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        }
    };
    worded.without_secrets()
}
