"""What a caller's roles and tenant come to on one connection."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dbloupe.config.access import AccessRules, SchemaFilter
from dbloupe.config.settings import ConnectionSettings
from dbloupe.config.team import Role
from dbloupe.model.caller import Identity, Tenant

_TENANT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
# Some engines cut a longer name short, and two tenants could then share one.
_LONGEST_NAME_BYTES = 63
# What a claim could make of the pattern "{tenant}". To take the role NONE is to take back the account's own rights.
_NOBODYS = re.compile(r"pg_.*|_?sys(_.*|tem)?|information_schema|performance_schema|mysql|public|none", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Grant:
    may_change: bool
    rules: AccessRules
    tenant: Tenant | None
    schema_filter: SchemaFilter | None = None


def grant_for(identity: Identity, connection: ConnectionSettings, roles: Mapping[str, Role]) -> Grant | None:
    """None where the connection does not exist for that caller."""
    held = [role for name, role in roles.items() if name in identity.roles and role.reaches(connection.name)]
    tenant = _tenant(identity.tenant or "", connection)
    if (roles and not held) or (connection.options.tenant_schema and not tenant):
        return None
    rules = connection.rules
    # A second role never lifts what the first withholds.
    for role in held:
        rules |= role.rules
    return Grant(not roles or any(role.write for role in held), rules, tenant)


def tenant_from(claim: str, schema: str, role: str = "") -> Tenant | None:
    """Both names were made from a token's claim. None where that could lead to what is no tenant's own."""
    is_odd = any(len(name.encode()) > _LONGEST_NAME_BYTES or _NOBODYS.fullmatch(name) for name in (schema, role))
    return Tenant(schema, role or None) if _TENANT.fullmatch(claim) and not is_odd else None


def _tenant(claim: str, connection: ConnectionSettings) -> Tenant | None:
    patterns = connection.options.tenant_schema, connection.options.tenant_role
    return tenant_from(claim, *(each.replace("{tenant}", claim) for each in patterns)) if patterns[0] else None
