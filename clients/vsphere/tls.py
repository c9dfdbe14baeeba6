"""One TLS context for SOAP and REST alike.

pyvmomi's own `thumbprint` option is consulted only after ordinary verification fails, and for loopback hosts
not at all. Here the digest is compared during the handshake, so no request reaches the wrong server.
"""

import hashlib
import ssl

from resources.vsphere_zone.endpoint import Thumbprint, Trust


def context_for(trust: Trust) -> ssl.SSLContext:
    """Reads the system's authorities from disk, so call it off the event loop."""
    if not (trust.thumbprint or trust.insecure):
        context = ssl.create_default_context()
        if trust.ca_file:
            context.load_verify_locations(trust.ca_file)
        return context

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if trust.thumbprint:
        pin: Thumbprint = trust.thumbprint

        class PinnedSocket(ssl.SSLSocket):
            def do_handshake(self, block: bool = False) -> None:
                super().do_handshake(block)
                _compare(pin, self.getpeercert(binary_form=True))

        class PinnedObject(ssl.SSLObject):
            def do_handshake(self) -> None:
                super().do_handshake()
                _compare(pin, self.getpeercert(binary_form=True))

        context.sslsocket_class = PinnedSocket  # blocking sockets: pyvmomi
        context.sslobject_class = PinnedObject  # asyncio: aiohttp
    return context


def _compare(pin: Thumbprint, certificate: bytes | None) -> None:
    seen = Thumbprint(pin.algorithm, hashlib.new(pin.algorithm, certificate or b"").digest())
    if seen != pin:
        error = ssl.SSLCertVerificationError()
        error.verify_message = f"its thumbprint is {seen}, not the one given"
        raise error
