"""Throwaway certificates."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LOOPBACK = ("localhost", *(f"127.0.0.{n}" for n in range(1, 81)))


@dataclass(frozen=True)
class KeyPair:
    cert_pem: str
    key_pem: str


class Authority:
    """A new certificate authority. A negative `days` issues a certificate that has expired."""

    def __init__(self, name: str = "sandbox") -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(f"{name}-ca-{secrets.token_hex(4)}")
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.pem = self._sign(self._name, self._key, 3650, x509.BasicConstraints(True, None), usage)

    def serving(self, hosts: Sequence[str] = LOOPBACK, *, days: float = 365) -> KeyPair:
        names = x509.SubjectAlternativeName([_general_name(host) for host in hosts])
        return self._issue(
            _subject("server"), days, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), names
        )

    def client(self, user: str, groups: Sequence[str] = (), *, days: float = 365) -> KeyPair:
        return self._issue(
            _subject(user, groups), days, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        )

    def _issue(self, subject: x509.Name, days: float, *extensions: x509.ExtensionType) -> KeyPair:
        key = ec.generate_private_key(ec.SECP256R1())
        return KeyPair(self._sign(subject, key, days, *extensions), _pem(key))

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        days: float,
        *extensions: x509.ExtensionType,
    ) -> str:
        now = datetime.now(timezone.utc)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now + timedelta(days=min(days, 0) - 1),
            not_valid_after=now + timedelta(days=days),
        )
        # Python 3.13 verifies strictly, and wants both identifiers.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(
                extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            )
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def service_account_key() -> str:
    """RSA, as in real clusters: its signatures repeat, which is how a revoked token can come back."""
    return _pem(rsa.generate_private_key(65537, 2048))


def _pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def _subject(name: str, groups: Sequence[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
