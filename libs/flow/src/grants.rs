//! What named tokens may read and write. Each grant is an empty file, `_grants/<token's name>/<privilege> <place>`.

use alluvium_api::access::Identity;
use alluvium_core::{Error, Result};
use alluvium_pipeline::TableName;
use alluvium_store::Location;
pub use alluvium_syntax::Privilege;

use crate::Lake;

const GRANTS: &str = "_grants";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub to: String,
    /// A catalog, that and a schema, or those and a table.
    pub place: Vec<String>,
    pub privilege: Privilege,
}

/// The default may do everything.
#[derive(Debug, Clone, Default)]
pub struct Rights(Option<(String, Vec<Grant>)>);

impl Grant {
    fn covers(&self, privilege: Privilege, name: &TableName) -> bool {
        let whole = name.whole();
        // Alluvium's own tables tell of all others, so they do not come with their catalog.
        let is_named_enough = !name.is_reserved() || self.place.len() > if name.is_hidden() { 2 } else { 1 };
        self.privilege >= privilege && is_named_enough && self.place.iter().zip(whole).all(|(own, part)| own == part)
    }
}

impl Rights {
    pub fn are_limited(&self) -> bool {
        self.0.is_some()
    }

    pub fn allow(&self, privilege: Privilege, name: &TableName) -> bool {
        self.0.as_ref().is_none_or(|(_, grants)| grants.iter().any(|grant| grant.covers(privilege, name)))
    }

    pub fn check(&self, privilege: Privilege, name: &TableName) -> Result<()> {
        let Some((who, _)) = self.0.as_ref().filter(|_| !self.allow(privilege, name)) else { return Ok(()) };
        let error = Error::forbidden(format!(
            "`{who}` has no right to {} `{name}`",
            if privilege == Privilege::Select { "read" } else { "change" }
        ));
        Err(error.with_help(format!("an admin can run GRANT {privilege} ON TABLE {name} TO `{who}`")))
    }

    /// For the tables that change together with one that may be changed.
    pub fn extend_to(&mut self, names: &[TableName]) {
        if let Some((who, grants)) = &mut self.0 {
            let grant = |name: &TableName| Grant {
                to: who.clone(),
                place: name.whole().map(str::to_owned).into(),
                privilege: Privilege::Modify,
            };
            grants.extend(names.iter().map(grant));
        }
    }
}

impl Lake {
    /// They are read anew each time, so a REVOKE holds at once on every replica.
    pub async fn rights(&self, who: &Identity) -> Result<Rights> {
        let Some(name) = who.grantee() else { return Ok(Rights::default()) };
        Ok(Rights(Some((name.to_owned(), self.grants(Some(name)).await?))))
    }

    /// In order.
    pub async fn grants(&self, to: Option<&str>) -> Result<Vec<Grant>> {
        let all = self.root.child(GRANTS)?;
        let files = to.map_or(Ok(all.clone()), |name| all.child(name))?.list().await?;
        let grant = |path: &str| {
            let ((to, privilege), place) =
                path.split_once(' ').and_then(|(start, place)| Some((start.split_once('/')?, place)))?;
            let privilege =
                [Privilege::Select, Privilege::Modify].into_iter().find(|known| known.to_string() == privilege)?;
            Some(Grant { to: to.to_owned(), privilege, place: place.split('.').map(str::to_owned).collect() })
        };
        let mut grants: Vec<_> = files.iter().filter_map(|file| grant(all.relative(file))).collect();
        grants.sort();
        Ok(grants)
    }

    pub async fn grant(&self, grant: &Grant) -> Result<()> {
        self.file_of(grant)?.write("").await
    }

    pub async fn revoke(&self, grant: &Grant) -> Result<()> {
        self.file_of(grant)?.delete().await
    }

    fn file_of(&self, Grant { to, place, privilege }: &Grant) -> Result<Location> {
        self.root.child(&format!("{GRANTS}/{to}/{privilege} {}", place.join(".")))
    }
}
