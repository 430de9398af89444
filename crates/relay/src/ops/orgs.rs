//! Orgs as the registry knows them: a name, a domain and keys.

use agentcall_core::access::{Principal, Requester};
use agentcall_core::audit::Action;
use agentcall_core::credential::{Purpose, Secret};
use agentcall_core::name::Org;
use agentcall_core::org::{Naming, OrgRecord};
use agentcall_core::registry::{IssuedOrgKey, NewOrgKey, OrgView};
use agentcall_host::random;

use crate::Relay;
use crate::change::Change;
use crate::error::{Error, Result};

impl Relay {
    pub(crate) async fn create_org_key(
        &self,
        requester: &Requester,
        new: NewOrgKey,
    ) -> Result<IssuedOrgKey> {
        if !requester.is_operator() {
            return Err(Error::Forbidden(
                "making an org key takes the relay's admin key".to_owned(),
            ));
        }
        let naming = Naming::new(new.org_name.as_deref(), new.org_domain.as_deref())?;
        let slug = new.org_id.map(|slug| slug.parse::<Org>()).transpose();
        let slug = slug.map_err(|error| Error::Invalid(error.to_string()))?;
        let mut change = self.change().await?;
        let org = match slug {
            Some(slug) => Some(change.renamed_org(slug, naming).await?),
            None => change.org_named(naming).await?,
        };
        let mut org = org.ok_or_else(|| {
            Error::Invalid("name the org with org_name, org_domain or org_id".to_owned())
        })?;

        let api_key = Secret::new(Purpose::Org, random());
        if new.replace {
            org.keys.clear();
        }
        org.keys.push(api_key.hash());
        let org_id = org.slug.to_string();
        change.audit(&org.slug, Principal::Operator.name(), Action::OrgKeyCreated, &org_id).await?;
        change.save_org(org).await?;
        change.commit().await?;
        Ok(IssuedOrgKey { org_id, api_key })
    }

    pub(crate) fn whoami(&self, requester: &Requester) -> Result<OrgView> {
        let org = self.require_org(requester)?;
        let org = self.directory.org(&org).ok_or_else(Error::unauthorized)?;
        Ok(OrgView {
            org_id: org.slug.to_string(),
            org_name: org.name.clone(),
            org_domain: org.domain.clone(),
        })
    }
}

impl Change {
    pub(super) async fn found(&mut self, org: OrgRecord) -> Result<OrgRecord> {
        let org = self.save_org(org).await?;
        self.audit(&org.slug, Principal::Operator.name(), Action::OrgCreated, &org.slug).await?;
        Ok(org)
    }

    /// The org that the operator means, made if it is new. A domain tells orgs of one name apart.
    pub(super) async fn org_named(&mut self, naming: Naming) -> Result<Option<OrgRecord>> {
        if naming.name.is_none() && naming.domain.is_none() {
            return Ok(None);
        }
        let orgs = self.tx.orgs().await?;
        if let Some(org) = at_domain(&orgs, &naming) {
            return if naming.fits(org) { Ok(Some(org.clone())) } else { Err(domain_taken(org)) };
        }
        let mut named = orgs.iter().filter(|org| naming.name.is_some() && naming.fits(org));
        match (named.next(), named.next()) {
            (Some(_), Some(_)) => {
                Err(Error::Conflict("several orgs have that name; add org_domain".to_owned()))
            }
            (Some(org), None) if naming.domain.is_none() => Ok(Some(org.clone())),
            (Some(org), None) => {
                self.save_org(OrgRecord { domain: naming.domain, ..org.clone() }).await.map(Some)
            }
            (None, _) => {
                let slug = naming.slugs().find(|slug| orgs.iter().all(|org| org.slug != *slug));
                let org = OrgRecord::new(slug.expect("there are more slugs than orgs"));
                let name = naming.name.or(naming.domain.clone()).unwrap_or(org.name);
                self.found(OrgRecord { name, domain: naming.domain, ..org }).await.map(Some)
            }
        }
    }

    /// The org with this slug, made if it is new, under whatever name and domain are given.
    async fn renamed_org(&mut self, slug: Org, naming: Naming) -> Result<OrgRecord> {
        let orgs = self.tx.orgs().await?;
        if let Some(other) = at_domain(&orgs, &naming).filter(|other| other.slug != slug) {
            return Err(domain_taken(other));
        }
        let org = match orgs.into_iter().find(|org| org.slug == slug) {
            Some(org) => org,
            None => self.found(OrgRecord::new(slug)).await?,
        };
        let (name, domain) = (naming.name.unwrap_or(org.name), naming.domain.or(org.domain));
        Ok(OrgRecord { name, domain, ..org })
    }
}

fn at_domain<'a>(orgs: &'a [OrgRecord], naming: &Naming) -> Option<&'a OrgRecord> {
    orgs.iter().find(|org| org.domain.is_some() && org.domain == naming.domain)
}

fn domain_taken(owner: &OrgRecord) -> Error {
    Error::Conflict(format!(
        "that org_domain belongs to {:?}, whose org_id is {}; name that org, or another domain",
        owner.name, owner.slug
    ))
}
