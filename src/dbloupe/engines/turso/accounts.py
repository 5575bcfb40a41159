"""Turso has tokens in place of accounts."""

from dbloupe.engines.accounts import warnings_of
from dbloupe.engines.contract import Accounts
from dbloupe.model.diagnosis import Diagnosis

ACCOUNTS = Accounts(
    "Turso has tokens and no accounts. Give dbloupe the one that `turso db tokens create DATABASE --read-only` makes.",
    lambda session: Diagnosis(warnings_of(session, "Give dbloupe such a token as its password.")),
)
