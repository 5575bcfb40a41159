"""What the original has and this profile has not, with dbloupe's own equivalent of each."""

import argparse
import os
from collections.abc import Iterator

from dbloupe.compat.hana.file import File
from dbloupe.compat.options import switch
from dbloupe.model.errors import SettingsError

_WRITES = "Use execute_sql with --read-only false, or dbloupe's own execute tool (write = true)"
_PROCEDURES = "execute_sql can CALL a read-only procedure, and dbloupe's own list_objects lists them (kind=routines)"
TOOLS = {"execute_dml": _WRITES} | dict.fromkeys(
    ("list_procedures", "describe_procedure", "call_procedure"), _PROCEDURES
)
RELOAD = {"/admin/reload": "Reloading is not offered. Restart the server: it lets running calls finish first."}
# Those that end in a space take a value.
_FLAGS = {
    _WRITES: ("--allow-dml", "--no-dml-confirm", "--no-where-clause", "--dml-max-rows ", "--dml-ops "),
    _PROCEDURES: (
        "--allow-procedures",
        "--no-procedure-confirm",
        "--procedure-max-result-sets ",
        "--procedure-max-rows ",
    ),
}
_SWITCHES = {"HANA_ALLOW_DML": _WRITES, "HANA_ALLOW_PROCEDURES": _PROCEDURES}


def add_withdrawn_flags(parser: argparse.ArgumentParser) -> None:
    for flag in (flag for flags in _FLAGS.values() for flag in flags):
        action = "store" if flag.endswith(" ") else "store_true"
        parser.add_argument(flag.strip(), dest=flag, action=action, default=None, help=argparse.SUPPRESS)


def check_withdrawn(flags: argparse.Namespace, file: File) -> Iterator[str]:
    """Asking for a tool stops the start. The rest only earns a notice: it may be set for a whole machine."""
    asked = {flag.strip(): instead for instead, names in _FLAGS.items() for flag in names if getattr(flags, flag)}
    asked |= {name: instead for name, instead in _SWITCHES.items() if switch(os.environ.get(name) or False, name)}
    for name, instead in asked.items():
        raise SettingsError(f"{name} is not offered by this profile. {instead}")
    for name in sorted(os.environ):
        if name.startswith(("HANA_DML_", "HANA_PROCEDURE_")):
            yield f"{name} has no effect: its tool is not offered. {_WRITES if 'DML' in name else _PROCEDURES}"
    if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or file.observability.otlp_endpoint:
        yield "OTLP export is not offered. Use /metrics, which has figures for Prometheus, and --json-logs"
