"""A certificate authority made for one test."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Authority:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.pem = self._sign("authority", self._key, x509.BasicConstraints(True, None))

    def issue(self, host):
        """The keys of a credentials Secret for that name."""
        key = ec.generate_private_key(ec.SECP256R1())
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        certificate = self._sign(host, key, x509.SubjectAlternativeName([x509.DNSName(host)]))
        return {"ca.crt": self.pem, "tls.crt": certificate, "tls.key": private}

    def _sign(self, name, key, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=authority"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        certificate = builder.add_extension(extension, False).sign(self._key, SHA256())
        return certificate.public_bytes(Encoding.PEM).decode()
