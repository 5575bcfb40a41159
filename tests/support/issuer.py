"""A small OIDC issuer on loopback."""

import itertools
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support.http_fake import HttpFake, Reply

AUDIENCE = "dbloupe"

_numbers = itertools.count()


def new_key(algorithm):
    return rsa.generate_private_key(65537, 2048) if algorithm == "RS256" else ec.generate_private_key(ec.SECP256R1())


class Issuer(HttpFake):
    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"issuer": self.url, "audience": AUDIENCE}
        self.is_down = False
        self.rotate()

    def rotate(self):
        self.keys = {algorithm: (f"key-{next(_numbers)}", new_key(algorithm)) for algorithm in ("RS256", "ES256")}

    def claims(self, **changes):
        """A claim that is given as None is left out."""
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": int(time.time()) + 3600}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, algorithm="ES256", key=None, **changes):
        key_id, own = self.keys[algorithm]
        return jwt.encode(self.claims(**changes), key or own, algorithm, {"kid": key_id})

    def answer(self, request):
        if self.is_down:
            return Reply(status=503)
        if request.path == "/.well-known/openid-configuration":
            return Reply.of({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})
        public = (
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": key_id, "use": "sig"}
            for algorithm, (key_id, key) in self.keys.items()
        )
        return Reply.of({"keys": list(public)})
