"""How much of TLS a connection's options ask for. Where they leave room for doubt, the stricter reading holds."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from dbloupe.model.errors import SettingsError, did_you_mean


class Mode(IntEnum):
    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


_MODES = {
    **Mode.__members__,
    # PostgreSQL's names, which many tools use for MySQL too.
    "DISABLE": Mode.DISABLED,
    "PREFER": Mode.PREFERRED,
    "REQUIRE": Mode.REQUIRED,
    "VERIFY_FULL": Mode.VERIFY_IDENTITY,
}
# PyMySQL's and MariaDB's switches: what each asks for when on, and when off.
_SWITCHES = {
    "ssl": (Mode.REQUIRED, Mode.DISABLED),
    "skip-ssl": (Mode.DISABLED, None),
    "ssl-disabled": (Mode.DISABLED, None),
    "ssl-verify-cert": (Mode.VERIFY_CA, None),
    "ssl-verify-identity": (Mode.VERIFY_IDENTITY, None),
    "ssl-verify-server-cert": (Mode.VERIFY_IDENTITY, None),
}
_TRUTH = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}
_AUTHORITIES = ("ssl-ca", "ssl-capath")
_VERIFYING_FILES = (*_AUTHORITIES, "ssl-crl")

MODE_OPTIONS = ("ssl-mode", *_SWITCHES)
TLS_FILE_OPTIONS = (*_VERIFYING_FILES, "ssl-cert", "ssl-key")


@dataclass(frozen=True)
class Tls:
    mode: Mode
    # Paths, by option.
    files: Mapping[str, str]

    @classmethod
    def asked_by(cls, options: Mapping[str, str]) -> "Tls":
        files = {name: options[name] for name in TLS_FILE_OPTIONS if options.get(name)}
        asked = _modes_asked_by(options)
        verifies = any(name in files for name in _VERIFYING_FILES)
        unasked = Mode.VERIFY_IDENTITY if verifies else Mode.REQUIRED if files else Mode.PREFERRED
        mode = max(asked, default=unasked)
        if Mode.DISABLED in asked and mode is not Mode.DISABLED:
            raise SettingsError("one option turns TLS off and another asks for it. Keep ssl-mode alone")
        if mode is Mode.PREFERRED and verifies:
            raise SettingsError("ssl-mode=PREFERRED checks no certificate. With ssl-ca use ssl-mode=VERIFY_IDENTITY")
        if mode is Mode.REQUIRED and verifies:
            mode = Mode.VERIFY_CA
        # Anyone can get some certificate from a public authority, so only the name in it proves anything.
        if mode is Mode.VERIFY_CA and not any(name in files for name in _AUTHORITIES):
            mode = Mode.VERIFY_IDENTITY
        return cls(mode, {} if mode is Mode.DISABLED else files)

    def context(self) -> ssl.SSLContext:
        files = self.files
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.mode is Mode.VERIFY_IDENTITY
        option = ""
        try:
            if self.mode < Mode.VERIFY_CA:
                context.verify_mode = ssl.CERT_NONE
            elif not any(name in files for name in _AUTHORITIES):
                context.load_default_certs()
            for option, path in files.items():
                if option == "ssl-capath":
                    context.load_verify_locations(capath=path)
                elif option in _VERIFYING_FILES:
                    context.load_verify_locations(path)
                elif option == "ssl-cert":
                    # With no password at all, OpenSSL would ask for an encrypted key's on the terminal.
                    context.load_cert_chain(path, files.get("ssl-key"), password="")
        except OSError as error:
            raise SettingsError(f"{option}: cannot use {files.get(option)} ({error.strerror})") from None
        if "ssl-crl" in files:
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        return context


def _modes_asked_by(options: Mapping[str, str]) -> set[Mode]:
    asked: set[Mode | None] = set()
    if (name := options.get("ssl-mode")) is not None:
        if (mode := _MODES.get(name.upper().replace("-", "_"))) is None:
            advice = did_you_mean(name, _MODES) or ""
            raise SettingsError(f"ssl-mode must be one of {', '.join(Mode.__members__)}. {advice}".strip())
        asked.add(mode)
    for switch in _SWITCHES.keys() & options.keys():
        if (is_on := _TRUTH.get(options[switch].lower())) is None:
            raise SettingsError(f"{switch} must be true or false")
        asked.add(_SWITCHES[switch][not is_on])
    return {mode for mode in asked if mode is not None}
