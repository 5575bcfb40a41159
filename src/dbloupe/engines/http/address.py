"""Where an HTTP database answers, and whether a secret may be sent there."""

from dataclasses import dataclass
from pathlib import Path

from dbloupe.config.url import Host, Url, is_loopback, parse_url
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError

# For `Url.check_options`, beside the engine's own.
HTTP_OPTIONS = ("tls", "ca_file", "allow_cleartext")

_SWITCHES = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int
    tls: bool
    # What stands before every request's path: empty, or with a slash at its start only.
    prefix: str = ""
    ca_file: Path | None = None
    allow_cleartext: bool = False

    @classmethod
    def of(cls, url: Url, host: Host, default_port: int | None = None) -> "Address":
        """One of the URL's hosts. With no port at all, it is that of HTTPS or HTTP."""
        return cls._checked(url, host.name, host.port or default_port, _switch(url, "tls", default=True), "")

    @classmethod
    def of_base(cls, url: Url, base: str) -> "Address":
        """An http:// or https:// base that stands in for the URL's host."""
        parts = parse_url(base) if base.lower().startswith(("http://", "https://")) else None
        if not parts or len(parts.hosts) != 1 or parts.user or parts.password or parts.options:
            raise SettingsError("a base URL reads https://host:port/path, with no login and no options")
        tls = parts.scheme == "https"
        if _switch(url, "tls", default=tls) != tls:
            raise SettingsError(f"the option tls contradicts the base URL, which starts with {parts.scheme}://")
        return cls._checked(url, parts.hosts[0].name, parts.hosts[0].port, tls, f"/{parts.path}".rstrip("/"))

    @classmethod
    def _checked(cls, url: Url, host: str, port: int | None, tls: bool, prefix: str) -> "Address":
        if not host:
            raise SettingsError("the URL names no host")
        ca_file = url.folder / url.options["ca_file"] if "ca_file" in url.options else None
        if ca_file and not tls:
            raise SettingsError("the option ca_file has no effect without TLS")
        if ca_file and not ca_file.is_file():
            raise SettingsError(f"ca_file: there is no file {ca_file}")
        return cls(host, port or (443 if tls else 80), tls, prefix, ca_file, _switch(url, "allow_cleartext", False))

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def check_secret_may_travel(self) -> None:
        """A tunnel changes nothing here: from its far end to the host, the secret would still be in clear."""
        if not (self.tls or self.is_loopback or self.allow_cleartext):
            raise LoupeError(
                ErrorKind.CONNECTION,
                f"nothing was sent, because the token or password would travel to {self} unencrypted",
                "Use TLS. On a network that you trust, add allow_cleartext=true to the URL's options.",
            )

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _switch(url: Url, option: str, default: bool) -> bool:
    try:
        return _SWITCHES[url.options[option].lower()] if option in url.options else default
    except KeyError:
        raise SettingsError(f"the URL option {option} must be true or false") from None
