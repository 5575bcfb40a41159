"""The settings of a server that many share: [http], [auth] and [roles]."""

import os
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from dbloupe.config.access import AccessRules
from dbloupe.config.forms import Switch, Text, Texts, Variable
from dbloupe.config.keys import Keys
from dbloupe.config.redaction import keep_secret
from dbloupe.config.sign_in import SharedToken, SignIn, TokenRules
from dbloupe.config.url import is_loopback
from dbloupe.model.errors import SettingsError

LEAST_TOKEN_BYTES, LEAST_SECRET_BYTES = 16, 32
_WebUrl = Annotated[
    str, Meta(pattern=r"\Ahttps?://[\w.:\[\]-]+(/[\w./~%-]*)?\Z", description="a URL that begins https://")
]
_Count = Annotated[int, Meta(ge=1, description="a whole number from 1")]


class HttpOptions(Keys, frozen=True):
    public_url: _WebUrl = ""
    allowed_hosts: Texts = ()
    allowed_origins: Texts = ()
    max_body_bytes: _Count = 4_000_000
    calls_per_minute: _Count = 1200
    state_key_env: Variable = ""


class AuthOptions(Keys, frozen=True):
    token_env: Variable = ""
    issuer: _WebUrl = ""
    audience: Text = ""
    secret_env: Variable = ""
    roles_claim: Text = "roles"
    tenant_claim: Text = "tenant"

    def check(self) -> None:
        if self.token_env and self != AuthOptions(token_env=self.token_env):
            raise SettingsError("token_env stands instead of all other keys of [auth]")
        if not self.token_env and not (self.issuer and self.audience):
            raise SettingsError("[auth] needs either token_env, or both issuer and audience")
        if self.issuer and not self.secret_env and not is_safe_source(self.issuer):
            raise SettingsError("the issuer must be https://, or anyone on the way could supply its keys")

    def sign_in(self) -> SignIn:
        if self.token_env:
            return SharedToken(secret_from(self.token_env, "auth.token_env", LEAST_TOKEN_BYTES))
        secret = self.secret_env and secret_from(self.secret_env, "auth.secret_env", LEAST_SECRET_BYTES)
        return TokenRules((self.issuer,), (self.audience,), self.roles_claim, self.tenant_claim, secret)


class Role(Keys, frozen=True):
    connections: Texts
    write: Switch = False
    hide_tables: Texts = ()
    hide_columns: Texts = ()
    mask_columns: Texts = ()

    @property
    def rules(self) -> AccessRules:
        return AccessRules.read(self.hide_tables, self.hide_columns, self.mask_columns)

    def reaches(self, connection: str) -> bool:
        return any(name.lower() in {"all", connection.lower()} for name in self.connections)


def is_safe_source(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def secret_from(variable: str, setting: str, least_bytes: int) -> str:
    secret = keep_secret(os.environ.get(variable, "").strip())
    if len(secret.encode(errors="replace")) < least_bytes:
        raise SettingsError(f"{setting}: its variable must hold at least {least_bytes} random characters")
    return secret
