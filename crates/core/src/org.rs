//! An org as the relay's directory holds it.

use serde::{Deserialize, Serialize};

use crate::credential::KeyHash;
use crate::name::Org;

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
}
