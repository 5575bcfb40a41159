"""How callers over HTTP prove who they are, with every secret already read."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class SharedToken:
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class TokenRules:
    """For a JWT. It is checked with `secret` if there is one, and else with the issuer's public keys."""

    # The spellings of one issuer.
    issuers: tuple[str, ...]
    audiences: tuple[str, ...]
    roles_claim: str = "roles"
    tenant_claim: str = "tenant"
    secret: str = field(default="", repr=False)
    # By default, found by OIDC discovery.
    keys_url: str = ""
    hash_bits: tuple[int, ...] = (256,)
    # For a token that was made a moment ago on a clock that is ahead, and for one that has just expired.
    early_seconds: float = 5
    late_seconds: float = 0
    # When the keys are fetched anew, and the longest that one stays good after the issuer has withdrawn it.
    key_refresh_seconds: float = 300
    key_seconds: float = 300


SignIn = SharedToken | TokenRules
