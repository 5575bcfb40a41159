"""From a bearer token to the caller's identity."""

import hmac
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jwt
from mcp.server.auth.provider import AccessToken, TokenVerifier

from dbloupe.config.team import AuthOptions, secret_from
from dbloupe.model.caller import Identity
from dbloupe.server.http.keys import IssuerKeys

_LEAST_TOKEN_BYTES, _LEAST_SECRET_BYTES = 16, 32
_WITH_PUBLIC_KEYS = ("RS256", "ES256")
# For a token that was made a moment ago on a clock that is ahead. The SDK holds to the expiry exactly.
_CLOCKS_MAY_DIFFER_SECONDS = 5

log = logging.getLogger(__name__)


class SignedIn(AccessToken):
    identity: Identity


def verifier_for(options: AuthOptions) -> TokenVerifier:
    return _TeamToken(options) if options.token_env else _Jwt(options)


class _TeamToken(TokenVerifier):
    def __init__(self, options: AuthOptions) -> None:
        self._token = secret_from(options.token_env, "auth.token_env", _LEAST_TOKEN_BYTES).encode(errors="replace")

    async def verify_token(self, token: str) -> AccessToken | None:
        is_right = hmac.compare_digest(token.encode("latin-1"), self._token)
        return SignedIn(token="", client_id="team", scopes=[], identity=Identity("team")) if is_right else None


class _Jwt(TokenVerifier):
    def __init__(self, options: AuthOptions) -> None:
        self._options, self._keys = options, IssuerKeys(options.issuer)
        self._secret = options.secret_env and secret_from(options.secret_env, "auth.secret_env", _LEAST_SECRET_BYTES)

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            claims = await self._claims(token)
        except jwt.PyJWTError as error:
            # The kind alone, since a message may quote the token.
            log.info("a token was turned away: %s", type(error).__name__)
            return None
        roles, tenant = _claim(claims, self._options.roles_claim), _claim(claims, self._options.tenant_claim)
        roles = roles.split() if isinstance(roles, str) else roles if isinstance(roles, list) else ()
        identity = Identity(
            claims["sub"],
            frozenset(role for role in roles if isinstance(role, str)),
            str(tenant) if type(tenant) in {str, int} else None,
            is_individual=True,
        )
        name = f"{identity.tenant} {identity.name}"
        return SignedIn(token="", client_id=name, scopes=[], expires_at=int(claims["exp"]), identity=identity)

    async def _claims(self, token: str) -> dict[str, Any]:
        """The settings and the key decide the algorithm. What the token says of itself must only agree."""
        if self._secret:
            return self._decoded(token, self._secret, "HS256")
        header = jwt.get_unverified_header(token)
        for key in await self._keys.named(header.get("kid")) if header.get("alg") in _WITH_PUBLIC_KEYS else ():
            if key.algorithm_name == header["alg"]:
                with suppress(jwt.InvalidSignatureError):
                    return self._decoded(token, key, key.algorithm_name)
        raise jwt.InvalidSignatureError

    def _decoded(self, token: str, key: jwt.PyJWK | str, algorithm: str) -> dict[str, Any]:
        claims = jwt.decode(
            token,
            key,
            algorithms=[algorithm],
            issuer=self._options.issuer,
            audience=self._options.audience,
            leeway=_CLOCKS_MAY_DIFFER_SECONDS,
            options={"require": ["iss", "aud", "exp", "sub"], "verify_iat": False},
        )
        if not claims["sub"] or not claims["sub"].isprintable():
            raise jwt.InvalidTokenError
        return claims


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A name with dots is a claim's own, as a URL is, or else a path, as in realm_access.roles."""
    outer, dot, inner = name.partition(".")
    if name in claims or not dot:
        return claims.get(name)
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), dict) else None
