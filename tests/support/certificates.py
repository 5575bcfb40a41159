"""A certificate authority of the tests' own, and a server certificate from it."""

from dataclasses import dataclass
from pathlib import Path

import trustme


@dataclass(frozen=True)
class Certificates:
    authority: Path
    # An authority that signed nothing here.
    stranger: Path
    # Valid for the name localhost alone, so that 127.0.0.1 is a wrong host name for the same server.
    certificate: Path
    key: Path


def make_certificates(folder):
    made = Certificates(*(folder / f"{name}.pem" for name in ("authority", "stranger", "certificate", "key")))
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    server = authority.issue_cert("localhost", key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(made.authority)
    trustme.CA().cert_pem.write_to_path(made.stranger)
    server.cert_chain_pems[0].write_to_path(made.certificate)
    server.private_key_pem.write_to_path(made.key)
    return made
