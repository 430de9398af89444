//! The card in which an A2A agent describes itself.

use serde::Deserialize;
use serde_with::{DefaultOnNull, serde_as};
use url::Url;

use crate::endpoint::{A2aInterface, A2aVersion};

const FILES: [&str; 2] = ["/.well-known/agent-card.json", "/.well-known/agent.json"];

/// The fields that the relay reads, of either version.
#[serde_as]
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentCard {
    pub name: String,
    pub description: Option<String>,
    pub provider: Option<Provider>,
    #[serde_as(as = "DefaultOnNull")]
    #[serde(default)]
    pub skills: Vec<Skill>,
    #[serde_as(as = "DefaultOnNull")]
    #[serde(default)]
    supported_interfaces: Vec<Interface>,
    url: Option<String>,
    preferred_transport: Option<String>,
    protocol_version: Option<String>,
    #[serde_as(as = "DefaultOnNull")]
    #[serde(default)]
    additional_interfaces: Vec<Interface>,
}

#[derive(Debug, Deserialize)]
pub struct Provider {
    pub organization: Option<String>,
}

#[serde_as]
#[derive(Debug, Deserialize)]
pub struct Skill {
    pub id: Option<String>,
    pub name: Option<String>,
    #[serde_as(as = "DefaultOnNull")]
    #[serde(default)]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interface {
    url: String,
    #[serde(alias = "transport")]
    protocol_binding: Option<String>,
    protocol_version: Option<String>,
    tenant: Option<String>,
}

impl AgentCard {
    /// Where it takes JSON-RPC.
    pub fn endpoint_url(&self) -> Option<String> {
        self.interfaces().next().map(|interface| interface.url)
    }

    /// How to speak to the agent at `endpoint`, in the newest version that it has there. `None` if
    /// it offers no JSON-RPC.
    ///
    /// A card often names its host as it is known behind a proxy, and could name anyone's, so only
    /// its paths are believed: calls stay on the origin that the owner registered.
    pub fn interface_at(&self, endpoint: &Url) -> Option<A2aInterface> {
        let own_path = endpoint.path().trim_end_matches('/');
        let offers = self.interfaces().filter_map(|interface| {
            let offered = endpoint.join(&interface.url).ok()?;
            let is_here = offered.path().trim_end_matches('/') == own_path;
            let mut url = endpoint.clone();
            if is_here || own_path.is_empty() {
                url.set_path(offered.path());
            }
            let version = match interface.protocol_version {
                Some(version) if !version.starts_with("0.") => A2aVersion::V1_0,
                _ => A2aVersion::V0_3,
            };
            let tenant = interface.tenant.filter(|tenant| !tenant.is_empty());
            Some((is_here, A2aInterface { url, version, tenant }))
        });
        // The first of equals is the one that the card prefers.
        let best = offers.rev().max_by_key(|(is_here, offer)| (*is_here, offer.version));
        best.map(|(_, offer)| offer)
    }

    fn interfaces(&self) -> impl DoubleEndedIterator<Item = Interface> {
        let main = self.url.clone().map(|url| Interface {
            url,
            protocol_binding: self.preferred_transport.clone(),
            protocol_version: self.protocol_version.clone(),
            tenant: None,
        });
        let listed = self.supported_interfaces.iter().cloned();
        listed.chain(main).chain(self.additional_interfaces.iter().cloned()).filter(|interface| {
            interface
                .protocol_binding
                .as_ref()
                .is_none_or(|name| name.eq_ignore_ascii_case("JSONRPC"))
        })
    }
}

/// Where the card of the agent at `endpoint` may be, likeliest first.
pub fn card_locations(endpoint: &Url) -> Vec<Url> {
    let path = endpoint.path().trim_end_matches('/');
    if path.ends_with(".json") {
        return vec![endpoint.clone()];
    }
    let bases = (!path.is_empty()).then_some(path).into_iter().chain([""]);
    let paths = bases.flat_map(|base| FILES.map(|file| format!("{base}{file}")));
    let locate = |path: String| {
        let mut url = endpoint.clone();
        url.set_path(&path);
        url.set_query(None);
        url
    };
    paths.map(locate).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn version_at(card: serde_json::Value, path: &str) -> Option<A2aVersion> {
        let card: AgentCard = serde_json::from_value(card).unwrap();
        let endpoint = format!("https://a.example{path}").parse().unwrap();
        let interface = card.interface_at(&endpoint)?;
        assert_eq!(interface.url.host_str(), Some("a.example"));
        Some(interface.version)
    }

    #[test]
    fn the_version_is_the_newest_at_the_endpoints_path() {
        let both = json!({"name": "n", "url": "http://inner/old", "protocolVersion": "0.3.0",
            "supportedInterfaces": [
                {"url": "http://inner/old", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"},
                {"url": "http://inner/new/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]});
        assert_eq!(version_at(both.clone(), "/old"), Some(A2aVersion::V0_3));
        assert_eq!(version_at(both.clone(), "/new"), Some(A2aVersion::V1_0));
        assert_eq!(version_at(both, "/elsewhere"), Some(A2aVersion::V1_0));
        let grpc = json!({"name": "n", "url": "http://inner", "preferredTransport": "GRPC"});
        assert_eq!(version_at(grpc, "/"), None);
    }

    #[test]
    fn a_card_is_sought_under_the_path_and_then_at_the_origin() {
        let locations = card_locations(&"https://a.example/a2a/?key=1".parse().unwrap());
        assert_eq!(
            locations.iter().map(|at| &at[url::Position::BeforePath..]).collect::<Vec<_>>(),
            [
                "/a2a/.well-known/agent-card.json",
                "/a2a/.well-known/agent.json",
                "/.well-known/agent-card.json",
                "/.well-known/agent.json"
            ]
        );
    }
}
