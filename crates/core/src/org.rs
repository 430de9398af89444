//! An org as the relay's directory holds it.

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::credential::KeyHash;
use crate::name::Org;
use crate::registry::{InvalidField, fields};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct OrgRecord {
    pub slug: Org,
    pub name: String,
    /// Where its agents' signing keys are published.
    pub domain: Option<String>,
    pub keys: Vec<KeyHash>,
    /// Rises with every change, so that a cache can tell newer from older.
    pub revision: i64,
}

impl OrgRecord {
    pub fn new(slug: Org) -> Self {
        Self { name: slug.to_string(), slug, domain: None, keys: Vec::new(), revision: 0 }
    }

    pub fn is_called(&self, name: &str) -> bool {
        fn lower(text: &str) -> impl Iterator<Item = char> {
            text.trim().chars().flat_map(char::to_lowercase)
        }
        lower(&self.name).eq(lower(name))
    }
}

/// How the operator names an org in a request.
pub struct Naming {
    pub name: Option<String>,
    pub domain: Option<String>,
}

impl Naming {
    pub fn new(name: Option<&str>, domain: Option<&str>) -> Result<Self, InvalidField> {
        let text = |field, given: Option<&str>| {
            fields::text(field, given.unwrap_or_default(), fields::NAME_CHARS)
        };
        let domain = text("org_domain", domain)?.map(|given| {
            let url = Url::parse(&format!("https://{given}")).ok();
            let url = url.filter(|url| url.path() == "/" && !given.contains(['@', '?', '#']));
            url.map(|url| url[Position::BeforeHost..Position::AfterPort].to_owned())
                .ok_or_else(|| InvalidField::new("org_domain", "is not a domain like acme.example"))
        });
        Ok(Self { name: text("org_name", name)?, domain: domain.transpose()? })
    }

    /// Whether nothing that it says of `org` is untrue.
    pub fn fits(&self, org: &OrgRecord) -> bool {
        self.name.as_ref().is_none_or(|name| org.is_called(name))
            && (self.domain.is_none() || org.domain.is_none() || self.domain == org.domain)
    }

    /// Slugs for a new org, best first.
    pub fn slugs(&self) -> impl Iterator<Item = Org> + use<> {
        let nearest = self.name.iter().chain(&self.domain).find_map(|text| Org::nearest(text));
        let stem = nearest.as_ref().map_or("org", Org::as_str);
        let stem = stem[..stem.len().min(13)].to_owned();
        nearest.into_iter().chain((2..).map_while(move |n| Org::nearest(&format!("{stem}-{n}"))))
    }
}
