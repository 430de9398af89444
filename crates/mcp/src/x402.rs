//! Wallet tools read x402 v2, so a model is shown a v1 seller's terms in that shape.

use serde_json::{Map, Value};

use crate::catalog::rename;

const NETWORKS: [(&str, &str); 8] = [
    ("base", "eip155:8453"),
    ("base-sepolia", "eip155:84532"),
    ("polygon", "eip155:137"),
    ("polygon-amoy", "eip155:80002"),
    ("avalanche", "eip155:43114"),
    ("avalanche-fuji", "eip155:43113"),
    ("solana", "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp"),
    ("solana-devnet", "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1"),
];

/// Leaves alone a body that is not v1's.
pub(crate) fn recast(body: &mut Value) {
    if body.get("x402Version").is_none_or(|version| version != 1) {
        return;
    }
    let Some(accepts) = body.get_mut("accepts").and_then(Value::as_array_mut) else { return };
    let mut resource = None;
    for terms in accepts.iter_mut().filter_map(Value::as_object_mut) {
        rename(terms, "maxAmountRequired", "amount");
        let named = |(name, _): &&(&str, &str)| terms.get("network").is_some_and(|it| it == name);
        if let Some((_, id)) = NETWORKS.iter().find(named) {
            terms["network"] = (*id).into();
        }
        if let Some(url) = terms.remove("resource") {
            let about = ["description", "mimeType"].into_iter();
            let about = about.filter_map(|key| Some((key.to_owned(), terms.get(key)?.clone())));
            resource.get_or_insert(Map::from_iter(about.chain([("url".to_owned(), url)])));
        }
    }
    body["x402Version"] = 2.into();
    if let Some(resource) = resource {
        body["resource"] = resource.into();
    }
}
