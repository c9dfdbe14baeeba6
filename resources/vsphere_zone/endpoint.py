"""Where a vCenter is, and how its certificate is judged."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_PATH = re.compile(r"[\w./~%-]*", re.ASCII)
_DIGESTS = {40: "sha1", 64: "sha256"}


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int = 443
    path: str = "/sdk"
    scheme: str = "https"

    @classmethod
    def parse(cls, server: str) -> "Endpoint":
        """Read a host, `host:port`, IPv6 address or URL. Errors never quote it: it may hold a password."""
        text = server.strip()
        if "@" in text:
            raise ValueError("must not hold a user name or password")
        if _is_ipv6(text):
            text = f"[{text}]"
        try:
            url = urlsplit(text if "://" in text else f"https://{text}")
            host, port = url.hostname or "", url.port
        except ValueError:
            host = ""
        if (
            not (_HOST_NAME.fullmatch(host) or _is_ipv6(host))
            or len(text) > 512
            or not text.isprintable()
            or url.scheme not in ("https", "http")
            or port == 0
            or url.query
            or url.fragment
            or not _PATH.fullmatch(url.path)
        ):
            raise ValueError("must be a host, host:port, an IPv6 address or an https URL")
        default_port = 443 if url.scheme == "https" else 80
        return cls(host, port or default_port, url.path if url.path.strip("/") else "/sdk", url.scheme)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.address}"


@dataclass(frozen=True)
class Thumbprint:
    algorithm: str
    digest: bytes

    @classmethod
    def parse(cls, text: str) -> "Thumbprint":
        digits = text.strip().replace(":", "")
        if len(digits) not in _DIGESTS or not re.fullmatch(r"[0-9A-Fa-f]+", digits):
            raise ValueError("must be a SHA-1 or SHA-256 digest, as hex pairs joined by colons")
        return cls(_DIGESTS[len(digits)], bytes.fromhex(digits))

    def __str__(self) -> str:
        return self.digest.hex(":").upper()


@dataclass(frozen=True)
class Trust:
    """A thumbprint is always enforced. Without one the chain and host name are, unless `insecure`."""

    thumbprint: Thumbprint | None = None
    insecure: bool = False
    ca_file: str | None = None


def _is_ipv6(text: str) -> bool:
    try:
        return ipaddress.IPv6Address(text).scope_id is None
    except ValueError:
        return False
