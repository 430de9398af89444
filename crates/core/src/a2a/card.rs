//! The card in which an A2A agent describes itself.

use serde::Deserialize;
use serde_with::{DefaultOnNull, serde_as};
use url::Url;

use crate::endpoint::{A2aBinding, A2aInterface, A2aOffer, A2aVersion};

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
        let mut interfaces = self.interfaces();
        interfaces.find(|it| it.binding() == Some(A2aBinding::JsonRpc)).map(|it| it.url)
    }

    /// How to speak to the agent at `endpoint`, in the newest version that it has there. `None` if
    /// it offers no JSON-RPC.
    pub fn interface_at(&self, endpoint: &Url) -> Option<A2aInterface> {
        let offers = self.offers(endpoint).into_iter();
        let offers = offers.filter(|(_, offer)| offer.binding == A2aBinding::JsonRpc);
        // The first of equals is the one that the card prefers.
        let best = offers.rev().max_by_key(|(is_here, offer)| (*is_here, offer.interface.version));
        best.map(|(_, offer)| offer.interface)
    }

    /// The first interface of each binding and version that the agent at `endpoint` has.
    pub fn offers_at(&self, endpoint: &Url) -> Vec<A2aOffer> {
        let kind = |offer: &A2aOffer| (offer.binding, offer.interface.version);
        let mut kept = Vec::new();
        for (_, offer) in self.offers(endpoint) {
            if !kept.iter().any(|it| kind(it) == kind(&offer)) {
                kept.push(offer);
            }
        }
        kept
    }

    /// The hosts that its interfaces name.
    pub(super) fn hosts(&self) -> Vec<String> {
        self.interfaces().filter_map(|it| host_of(&it.url)).collect()
    }

    /// Each with whether it is at the endpoint's own path.
    ///
    /// A card often names its host as it is known behind a proxy, and could name anyone's, so only
    /// its paths are believed: calls stay on the origin that the owner registered. A path outside
    /// the endpoint's counts only if the card names the endpoint too, as it may be a neighbour's.
    fn offers(&self, endpoint: &Url) -> Vec<(bool, A2aOffer)> {
        let own_path = endpoint.path().trim_end_matches('/');
        let is_here = |offered: &Url| offered.path().trim_end_matches('/') == own_path;
        let listed: Vec<_> =
            self.interfaces().filter_map(|it| Some((endpoint.join(&it.url).ok()?, it))).collect();
        let names_endpoint = listed.iter().any(|(offered, _)| is_here(offered));
        let offers = listed.into_iter().filter_map(|(offered, interface)| {
            let (binding, mut url) = (interface.binding()?, endpoint.clone());
            if names_endpoint || offered.path().starts_with(&format!("{own_path}/")) {
                url.set_path(offered.path());
            } else if binding == A2aBinding::HttpJson {
                return None;
            }
            let version = A2aVersion::named(interface.protocol_version.as_deref());
            let tenant = interface.tenant.filter(|tenant| !tenant.is_empty());
            let interface = A2aInterface { url, version, tenant };
            Some((is_here(&offered), A2aOffer { binding, interface }))
        });
        offers.collect()
    }

    fn interfaces(&self) -> impl Iterator<Item = Interface> {
        let main = self.url.clone().map(|url| Interface {
            url,
            protocol_binding: self.preferred_transport.clone(),
            protocol_version: self.protocol_version.clone(),
            tenant: None,
        });
        let listed = self.supported_interfaces.iter().cloned();
        listed.chain(main).chain(self.additional_interfaces.iter().cloned())
    }
}

impl Interface {
    fn binding(&self) -> Option<A2aBinding> {
        binding_named(self.protocol_binding.as_deref())
    }
}

/// `None` for one that the relay does not carry, such as gRPC.
pub(super) fn binding_named(name: Option<&str>) -> Option<A2aBinding> {
    name.map_or(Some(A2aBinding::JsonRpc), |name| name.parse().ok())
}

pub(super) fn host_of(url: &str) -> Option<String> {
    Url::parse(url).ok()?.host_str().map(str::to_owned)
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
    fn a_neighbours_paths_are_not_believed() {
        let card = json!({"name": "n", "supportedInterfaces": [
            {"url": "http://inner/a/rpc", "protocolBinding": "JSONRPC"},
            {"url": "http://inner/a/rest", "protocolBinding": "HTTP+JSON"}]});
        let card: AgentCard = serde_json::from_value(card).unwrap();
        let paths = |endpoint: &str| {
            let offers = card.offers_at(&format!("https://a.example{endpoint}").parse().unwrap());
            Vec::from_iter(offers.iter().map(|offer| offer.interface.url.path().to_owned()))
        };
        for endpoint in ["/", "/a", "/a/rpc"] {
            assert_eq!(paths(endpoint), ["/a/rpc", "/a/rest"], "{endpoint}");
        }
        assert_eq!(paths("/b"), ["/b"]);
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
