"""The last line of defence for secrets: every error and log line passes through `redact`."""

import re
from urllib.parse import quote

# A short password is hidden only where it stands alone, or "a" would be struck from every word.
_SHORT_SECRET_CHARS = 8
_SECRET_IN_TEXT = re.compile(r"(?<=://)[^\s/:@]*:\S*(?=@)|(?<=password=)[^\s&]+", re.IGNORECASE)

_patterns: dict[str, re.Pattern[str]] = {}


def keep_secret(secret: str) -> str:
    """Have `redact` hide this text from now on. Returns it, to wrap the expression that reads it."""
    for spelling in {secret, quote(secret, safe=""), repr(secret)[1:-1]} - {""}:
        pattern = re.escape(spelling)
        _patterns[spelling] = re.compile(pattern if len(secret) > _SHORT_SECRET_CHARS else rf"(?<!\w){pattern}(?!\w)")
    return secret


def redact(text: str) -> str:
    # Longest first, in case one secret is the start of another.
    for spelling in sorted(_patterns, key=len, reverse=True):
        text = _patterns[spelling].sub("***", text)
    return _SECRET_IN_TEXT.sub("***", text)
