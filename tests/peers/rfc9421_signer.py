"""Prints the headers with which the `http-message-signatures` library signs a POST.

Usage: rfc9421_signer.py URL BODY AGENT_ID. The key's seed is 32 zero bytes.
"""

import json
import secrets
import sys
from types import SimpleNamespace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from http_message_signatures import HTTPMessageSigner, HTTPSignatureKeyResolver, algorithms


class ZeroKey(HTTPSignatureKeyResolver):
    def resolve_private_key(self, key_id: str) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(bytes(32))


def main(url: str, body: str, agent_id: str) -> None:
    headers: dict[str, str] = {}
    HTTPMessageSigner(signature_algorithm=algorithms.ED25519, key_resolver=ZeroKey()).sign(
        SimpleNamespace(method="POST", url=url, headers=headers),
        body=body.encode(),
        key_id=agent_id,
        nonce=secrets.token_urlsafe(),
        covered_component_ids=("@method", "@authority", "@target-uri", "content-digest"),
    )
    print(json.dumps(headers))


if __name__ == "__main__":
    main(*sys.argv[1:])
