"""The embedded cluster's TLS key. Without TLS, any local user could run code through the scheduler."""

from __future__ import annotations

import datetime as dt
from pathlib import Path

from distributed import Security

_FILE = "tls.pem"


def write_certificate(private_folder: str) -> None:
    """Make a key and a self-signed certificate. `Security.temporary` makes an RSA key, which is slow."""
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "daskmr")])
    now = dt.datetime.now(dt.UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - dt.timedelta(days=1),  # the clock may be put back
        not_valid_after=now + dt.timedelta(days=3650),
    ).sign(key, SHA256())
    file = Path(private_folder, _FILE)
    file.touch(0o600)
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    file.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)


def security_in(private_folder: str) -> Security:
    """Settings for a node or a client that has the cluster's key, and trusts only those who have it too."""
    file = str(Path(private_folder, _FILE))
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{part}": file for role in roles for part in ("cert", "key")}
    return Security(require_encryption=True, tls_ca_file=file, **files)
