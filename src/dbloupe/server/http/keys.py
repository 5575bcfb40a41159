"""An issuer's signing keys, found by OIDC discovery."""

import asyncio
import logging

import httpx2
import jwt
import msgspec

from dbloupe.config.sign_in import TokenRules
from dbloupe.config.team import is_safe_source
from dbloupe.model.deadline import Deadline

# Anyone can send a token with an unknown key, and must not be able to flood the issuer that way.
SECONDS_BETWEEN_FETCHES = 5.0
_SECONDS_TO_FETCH = 5.0

log = logging.getLogger(__name__)


class _Discovered(msgspec.Struct):
    issuer: str
    jwks_uri: str


class IssuerKeys:
    def __init__(self, rules: TokenRules) -> None:
        self._rules, self._issuer = rules, rules.issuers[0]
        self._keys: list[jwt.PyJWK] = []
        self._trusted, self._fresh, self._resting = Deadline(0), Deadline(0), Deadline(0)
        self._fetching = asyncio.Lock()

    async def named(self, key_id: object) -> list[jwt.PyJWK]:
        """All keys, for a token that names none. No key at all once they are old and the issuer does not answer."""
        if self._fresh.expired or not self._known(key_id):
            async with self._fetching:
                if self._resting.expired:
                    await self._fetch()
        return self._known(key_id)

    def _known(self, key_id: object) -> list[jwt.PyJWK]:
        return [] if self._trusted.expired else [key for key in self._keys if key_id in (None, key.key_id)]

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(_SECONDS_TO_FETCH), httpx2.AsyncClient() as http:
                reply = await http.get(self._rules.keys_url or await self._discover(http))
                keys = jwt.PyJWKSet.from_json(reply.raise_for_status().text)
            self._keys = [key for key in keys.keys if key.public_key_use in {None, "sig"}]
            self._trusted, self._fresh = Deadline(self._rules.key_seconds), Deadline(self._rules.key_refresh_seconds)
        # What an issuer can send wrong ends in errors of many kinds, and each must mean "no keys".
        except Exception as error:
            log.error("cannot get the keys of the issuer %s: %r", self._issuer, error)
        finally:
            self._resting = Deadline(SECONDS_BETWEEN_FETCHES)

    async def _discover(self, http: httpx2.AsyncClient) -> str:
        reply = await http.get(f"{self._issuer.rstrip('/')}/.well-known/openid-configuration")
        found = msgspec.json.decode(reply.raise_for_status().content, type=_Discovered)
        if found.issuer not in self._rules.issuers or not is_safe_source(found.jwks_uri):
            raise ValueError(f"it calls itself {found.issuer!r}, with keys at {found.jwks_uri!r}")
        return found.jwks_uri
