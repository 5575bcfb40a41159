"""How requests to an HTTP database travel."""

from dbloupe.engines.http.address import Address
from dbloupe.model.account import Encryption, Transport

_FIX = "Serve it over HTTPS, and leave tls=false and http:// out of the URL. ca_file names a private authority."


def transport_to(address: Address) -> Transport:
    """The client has no way to skip the certificate's check."""
    return Transport(address.host, Encryption.VERIFIED if address.tls else Encryption.NONE, _FIX)
