"""D1 has API tokens in place of accounts."""

from dbloupe.engines.contract import Accounts
from dbloupe.model.diagnosis import Diagnosis

ACCOUNTS = Accounts(
    "D1 has API tokens and no accounts. In Cloudflare's dashboard, make a token whose only permission is D1 Read.",
    lambda session: Diagnosis(not_checked=["Whether the token may write: D1 does not tell."]),
)
