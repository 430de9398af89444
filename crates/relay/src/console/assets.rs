//! The files that pages load, and the policy that lets them load nothing else.

use std::sync::LazyLock;

use agentcall_core::console::ROOT;
use axum::Router;
use axum::http::{HeaderValue, header};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::Relay;

const SCRIPT: &str = include_str!("assets/console.js");
const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", SCRIPT),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// In each file's URL, so that a browser may keep it for good.
pub(super) static VERSION: LazyLock<String> = LazyLock::new(|| {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(FILES.map(|file| file.2).concat())[..6])
});

pub(super) static SCRIPT_HASH: LazyLock<String> =
    LazyLock::new(|| format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(SCRIPT))));

/// The script is allowed by its hash, since `'self'` would also cover what the proxy passes on.
pub(super) static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src 'self'; img-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        *SCRIPT_HASH
    );
    policy.parse().expect("it is ASCII")
});

pub(super) fn routes() -> Router<Relay> {
    FILES.into_iter().fold(Router::new(), |router, (name, content_type, content)| {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "max-age=31536000, immutable"),
        ];
        router.route(&format!("{ROOT}/assets/{name}"), get((headers, content)))
    })
}
