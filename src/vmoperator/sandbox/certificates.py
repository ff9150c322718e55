"""A certificate for 127.0.0.1 and any other names, from an authority that is made for it."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from vmoperator.sandbox.controlplane import write_private


class Certificates:
    def __init__(self, directory: Path, *names: str) -> None:
        signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

        def issue(name: str, to: ec.EllipticCurvePrivateKey, what: x509.ExtensionType) -> str:
            today = datetime.now(UTC)
            signed = (
                x509.CertificateBuilder()
                .issuer_name(x509.Name.from_rfc4514_string("CN=sandbox"))
                .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
                .public_key(to.public_key())
                .serial_number(x509.random_serial_number())
                .not_valid_before(today - timedelta(days=1))
                .not_valid_after(today + timedelta(days=365))
                .add_extension(what, critical=False)
                .sign(signer, SHA256())
            )
            return signed.public_bytes(Encoding.PEM).decode()

        loopback = x509.IPAddress(ip_address("127.0.0.1"))
        subjects = x509.SubjectAlternativeName([loopback, *map(x509.DNSName, names)])
        self.authority = issue("sandbox", signer, x509.BasicConstraints(True, None))
        self.certificate, self.key = directory / "tls.crt", directory / "tls.key"
        self.certificate.write_text(issue("127.0.0.1", key, subjects), encoding="ascii")
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        write_private(self.key, private.decode())
