//! Keys from an AWS profile, as the AWS command line finds them: in `~/.aws`, by `AWS_PROFILE`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use alluvium_core::{Error, Result, secrets, world};
use async_trait::async_trait;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::ProvideCredentials;
use object_store::aws::{AwsCredential, AwsCredentialProvider};

/// A profile that has none of these only holds settings.
const SOURCES: &[&str] = &["aws_access_key_id", "role_arn", "credential_process", "sso_session", "sso_start_url"];
/// Keys are fetched again this long before they expire. Those that do not say are read again this often.
const MARGIN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Profile {
    pub region: Option<String>,
    pub keys: Option<AwsCredentialProvider>,
}

impl Profile {
    /// `region` is the one that the environment names.
    pub fn find(region: Option<&str>) -> Result<Self> {
        let (files, variables, which) = Default::default();
        // It only reads local files, and never waits.
        let all =
            futures::executor::block_on(aws_config::profile::load(&files, &variables, &which, None)).map_err(|_| {
                Error::invalid("the files of AWS profiles cannot be read")
                    .with_help("check ~/.aws/config and ~/.aws/credentials")
            })?;
        let region = region.or(all.get("region")).map(str::to_owned);
        let keys = SOURCES.iter().any(|source| all.get(source).is_some()).then(|| {
            let config = ProviderConfig::without_region().with_region(region.clone().map(aws_config::Region::new));
            Arc::new(Keys {
                source: ProfileFileCredentialsProvider::builder().configure(&config).build(),
                known: None.into(),
            }) as _
        });
        Ok(Self { region, keys })
    }
}

#[derive(Debug)]
struct Keys {
    source: ProfileFileCredentialsProvider,
    /// With when they are to be renewed.
    known: tokio::sync::Mutex<Option<(SystemTime, Arc<AwsCredential>)>>,
}

#[async_trait]
impl object_store::CredentialProvider for Keys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let (mut known, now) = (self.known.lock().await, SystemTime::from(world::now()));
        if let Some((_, keys)) = known.as_ref().filter(|(until, _)| now < *until) {
            return Ok(keys.clone());
        }
        let found = self.source.provide_credentials().await.map_err(|error| {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
            let error = Error::failed(format!("the AWS profile gives no keys{cause}")).without_secrets();
            object_store::Error::Generic {
                store: "S3",
                source: error.with_help("check it with `aws sts get-caller-identity`").boxed(),
            }
        })?;
        found.session_token().into_iter().chain([found.secret_access_key()]).for_each(secrets::remember);
        let keys = Arc::new(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        });
        *known = Some((found.expiry().map_or(now + MARGIN, |expiry| expiry - MARGIN), keys.clone()));
        Ok(keys)
    }
}
