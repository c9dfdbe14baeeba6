"""An administrator's kubeconfig in the shape that AKS hands out, with real certificates of its own."""

import base64
from datetime import UTC, datetime, timedelta
from secrets import token_hex

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_TEMPLATE = """\
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {ca}
    server: https://{fqdn}:443
  name: "{name}"
contexts:
- context:
    cluster: "{name}"
    user: {user}
  name: "{name}"
current-context: "{name}"
kind: Config
preferences: {{}}
users:
- name: {user}
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
    token: {token}
"""


def admin_kubeconfig(group: str, name: str, fqdn: str) -> tuple[bytes, list[str]]:
    """The file, and the secrets inside it."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    secrets = {"key": base64.b64encode(pem).decode(), "token": f"t{token_hex(63)}"}
    text = _TEMPLATE.format(
        name=name,
        fqdn=fqdn,
        user=f"clusterAdmin_{group}_{name}",
        ca=_certificate("ca", ca_key, ca_key),
        certificate=_certificate("masterclient", key, ca_key),
        **secrets,
    )
    return text.encode(), list(secrets.values())


def _certificate(subject: str, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey) -> str:
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=ca"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now)
        .not_valid_after(now + timedelta(days=730))
        .add_extension(x509.BasicConstraints(ca=key is signer, path_length=None), critical=True)
        .sign(signer, hashes.SHA256())
    )
    return base64.b64encode(certificate.public_bytes(serialization.Encoding.PEM)).decode()
