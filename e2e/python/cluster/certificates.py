"""A certificate authority for one test."""

import ipaddress
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path

    @property
    def flags(self) -> list[object]:
        return ["--tls-cert", self.certificate, "--tls-key", self.key]


class Authority:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(name, self._key, [x509.BasicConstraints(ca=True, path_length=None)])

    def issue(self, name: str, host: x509.GeneralName = LOOPBACK) -> Identity:
        key, key_file = ec.generate_private_key(ec.SECP256R1()), self._folder / f"{name}.key"
        key_file.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        return Identity(self._sign(name, key, [x509.SubjectAlternativeName([host]), uses]), key_file)

    def for_grpc(self, client: Identity | None = None) -> grpc.ChannelCredentials:
        own = [client.key.read_bytes(), client.certificate.read_bytes()] if client else []
        return grpc.ssl_channel_credentials(self.certificate.read_bytes(), *own)

    def for_http(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.certificate)
        return context

    def _sign(self, name: str, key: ec.EllipticCurvePrivateKey, extensions: list[x509.ExtensionType]) -> Path:
        issuer, subject = (x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)]) for text in (self._name, name))
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        file = self._folder / f"{name}.pem"
        file.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(PEM))
        return file
