"""What a caller's roles and tenant come to on one connection."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dbloupe.config.access import AccessRules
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


def _tenant(claim: str, connection: ConnectionSettings) -> Tenant | None:
    options = connection.options
    if not options.tenant_schema or not _TENANT.fullmatch(claim):
        return None
    schema, role = (pattern.replace("{tenant}", claim) for pattern in (options.tenant_schema, options.tenant_role))
    is_odd = any(len(name.encode()) > _LONGEST_NAME_BYTES or _NOBODYS.fullmatch(name) for name in (schema, role))
    return None if is_odd else Tenant(schema, role or None)
