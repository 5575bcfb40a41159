"""From a bearer token to the caller's identity."""

import hmac
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jwt
from mcp.server.auth.middleware.auth_context import AuthContextMiddleware
from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.provider import AccessToken, TokenVerifier
from pydantic import AnyHttpUrl
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.types import ASGIApp

from dbloupe.config.sign_in import SharedToken, SignIn, TokenRules
from dbloupe.model.caller import Identity
from dbloupe.server.http.keys import IssuerKeys

log = logging.getLogger(__name__)


class SignedIn(AccessToken):
    identity: Identity


def signed_in_only(app: ASGIApp, sign_in: SignIn, metadata: AnyHttpUrl | None = None) -> ASGIApp:
    """`metadata` is where a client that is turned away can learn how to sign in."""
    verifier = _TeamToken(sign_in) if isinstance(sign_in, SharedToken) else _Jwt(sign_in)
    required = AuthContextMiddleware(RequireAuthMiddleware(app, [], metadata))
    return AuthenticationMiddleware(required, BearerAuthBackend(verifier))


class _TeamToken(TokenVerifier):
    def __init__(self, token: SharedToken) -> None:
        self._token = token.text.encode(errors="replace")

    async def verify_token(self, token: str) -> AccessToken | None:
        is_right = hmac.compare_digest(token.encode("latin-1"), self._token)
        return SignedIn(token="", client_id="team", scopes=[], identity=Identity("team")) if is_right else None


class _Jwt(TokenVerifier):
    def __init__(self, rules: TokenRules) -> None:
        self._rules, self._keys = rules, IssuerKeys(rules)

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            claims = await self._claims(token)
        except jwt.PyJWTError as error:
            # The kind alone, since a message may quote the token.
            log.info("a token was turned away: %s", type(error).__name__)
            return None
        roles, tenant = _claim(claims, self._rules.roles_claim), _claim(claims, self._rules.tenant_claim)
        roles = roles.split() if isinstance(roles, str) else roles if isinstance(roles, list) else ()
        identity = Identity(
            claims["sub"],
            frozenset(role for role in roles if isinstance(role, str)),
            # A claim of another form names no tenant, and yet is not missing.
            None if tenant is None else str(tenant) if type(tenant) in {str, int} else "",
            is_individual=True,
        )
        name = f"{identity.tenant} {identity.name}"
        # The SDK holds to this exactly.
        expiry = int(float(claims["exp"]) + self._rules.late_seconds)
        return SignedIn(token="", client_id=name, scopes=[], expires_at=expiry, identity=identity)

    async def _claims(self, token: str) -> dict[str, Any]:
        """The settings and the key decide the algorithm. What the token says of itself must only agree."""
        rules = self._rules
        if rules.secret:
            return self._decoded(token, rules.secret, [f"HS{bits}" for bits in rules.hash_bits])
        header = jwt.get_unverified_header(token)
        allowed = [f"{family}{bits}" for family in ("RS", "ES") for bits in rules.hash_bits]
        named = str(header.get("alg"))
        for key in await self._keys.named(header.get("kid")) if named in allowed else ():
            # An RSA key that names no algorithm is read as RS256.
            if key.algorithm_name == named or (key.algorithm_name == "RS256" and named.startswith("RS")):
                with suppress(jwt.InvalidSignatureError):
                    return self._decoded(token, key.key, [named])
        raise jwt.InvalidSignatureError

    def _decoded(self, token: str, key: Any, algorithms: list[str]) -> dict[str, Any]:
        claims = jwt.decode(
            token,
            key,
            algorithms=algorithms,
            issuer=self._rules.issuers,
            audience=self._rules.audiences,
            leeway=max(self._rules.early_seconds, self._rules.late_seconds),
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
