"""Pulumi's passphrase encryption, which spares a `pulumi config set --secret` for each value."""

import base64
import hashlib
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

PASSPHRASE = "sandbox"
_SALT = b"hubspoke"


@dataclass(frozen=True)
class Secure:
    """A config value that is written as `secure:`."""

    text: str


@cache
def _key() -> bytes:
    return hashlib.pbkdf2_hmac("sha256", PASSPHRASE.encode(), _SALT, 1_000_000)


@cache
def encrypt(text: str) -> str:
    """The same text gives the same result, so that rewriting a stack file changes only what changed."""
    nonce = os.urandom(12)
    sealed = AESGCM(_key()).encrypt(nonce, text.encode(), None)
    return f"v1:{base64.b64encode(nonce).decode()}:{base64.b64encode(sealed).decode()}"


def encryption_salt() -> str:
    return f"v1:{base64.b64encode(_SALT).decode()}:{encrypt('pulumi')}"


def seal(value: Any) -> Any:
    """Turn config into plain YAML data, with each `Secure` encrypted."""
    if isinstance(value, Secure):
        return {"secure": encrypt(value.text)}
    if isinstance(value, dict):
        return {key: seal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [seal(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
