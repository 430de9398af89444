//! Names that people type. A value of each type is valid because it exists.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use smol_str::{SmolStr, StrExt};

/// One person's line, such as `@acme/ken`.
#[derive(
    Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, DeserializeFromStr, SerializeDisplay,
)]
pub struct Address {
    pub org: Org,
    pub handle: Handle,
}

impl Address {
    /// What `ken`, `@ken` or `acme/ken` would stand for, from someone in `own`.
    pub fn guess(text: &str, own: &Org) -> Option<Self> {
        let path = text.trim_start_matches('@');
        let (org, handle) = path.split_once('/').unwrap_or((own.as_str(), path));
        Some(Self { org: org.parse().ok()?, handle: handle.parse().ok()? })
    }
}

impl FromStr for Address {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (org, handle) = text
            .strip_prefix('@')
            .and_then(|path| path.split_once('/'))
            .ok_or_else(|| InvalidName::Address(excerpt(text)))?;
        Ok(Self { org: org.parse()?, handle: handle.parse()? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}/{}", self.org, self.handle)
    }
}

macro_rules! slug {
    ($(#[$doc:meta])* $name:ident, $what:literal, $min:literal..=$max:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, DeserializeFromStr, Serialize)]
        pub struct $name(SmolStr);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// The closest valid name to `text`, such as a user's or a folder's name.
            pub fn nearest(text: &str) -> Option<Self> {
                slugify(text, $max).parse().ok()
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                slug(text, $what, $min, $max).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

slug!(Org, "an org", 2..=20);
slug!(Handle, "a handle", 2..=31);
slug!(TaskId, "a task id", 1..=64);
slug!(
    /// A caller's own short name for an address.
    ContactName,
    "a contact's name",
    1..=64
);

impl TaskId {
    /// The task that every line has.
    pub fn ask() -> Self {
        Self("ask".into())
    }
}

fn slug(text: &str, what: &'static str, min: usize, max: usize) -> Result<SmolStr, InvalidName> {
    let valid = (min..=max).contains(&text.len())
        && !text.starts_with('-')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !valid {
        return Err(InvalidName::Slug { text: excerpt(text), what, min, max });
    }
    Ok(text.to_ascii_lowercase_smolstr())
}

fn slugify(text: &str, max: usize) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-");
    slug.truncate(max);
    slug
}

/// Enough of a rejected value to recognise it in an error.
pub fn excerpt(text: &str) -> String {
    text.chars().take(80).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidName {
    #[error("{0:?} is not an address; write it like @acme/ken")]
    Address(String),
    #[error(
        "{text:?} is not {what}; use {min} to {max} letters, digits and hyphens, \
         starting with a letter or digit"
    )]
    Slug { text: String, what: &'static str, min: usize, max: usize },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_typed_in_any_case() {
        assert_eq!("@Acme/KEN-2".parse::<Address>().unwrap().to_string(), "@acme/ken-2");
    }

    #[test]
    fn malformed_addresses_are_refused() {
        let long = format!("@{}/ken", "a".repeat(21));
        for text in [
            "acme/ken",
            "@acme",
            "@a/ken",
            "@acme/-ken",
            "@acme/ken/x",
            "@acme/..",
            "@acme/\u{212a}en",
            &long,
        ] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_nearest_name_keeps_what_it_can() {
        assert_eq!(Handle::nearest("_Ken.Ito").unwrap().as_str(), "ken-ito");
        assert_eq!(Handle::nearest("健"), None);
    }
}
