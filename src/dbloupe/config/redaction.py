"""The last line of defence for secrets: every error and log line passes through `redact`."""

import json
import re
from urllib.parse import quote

# A short password is hidden only where it stands alone, or "a" would be struck from every word.
_SHORT_SECRET_CHARS = 8
# A login ends at the next URL at the latest, which keeps a text full of URLs from taking quadratic time.
_SECRET_IN_TEXT = re.compile(
    r"(?<=://)[^\s/:@]*:(?:(?!://)\S)*(?=@)|(?:(?<=password=)|(?<=pwd=)|(?<=token=))[^\s&]+", re.IGNORECASE
)

_patterns: dict[str, re.Pattern[str]] = {}


def keep_secret(secret: str) -> str:
    """Have `redact` hide this text from now on. Returns it, to wrap the expression that reads it."""
    for spelling in _spellings(secret) - {""}:
        pattern = re.escape(spelling)
        _patterns[spelling] = re.compile(pattern if len(secret) > _SHORT_SECRET_CHARS else rf"(?<!\w){pattern}(?!\w)")
    return secret


def _spellings(secret: str) -> set[str]:
    """As it is, in a URL, in Python's and JSON's quotes, and in a message that was folded onto one line."""
    encoded = secret.encode(errors="replace")
    quoted = repr(secret)[1:-1], repr(encoded)[2:-1], json.dumps(secret)[1:-1]
    return {secret, quote(encoded, safe=""), *quoted, " ".join(secret.split())}


def redact(text: str) -> str:
    # Longest first, in case one secret is the start of another.
    for spelling in sorted(_patterns, key=len, reverse=True):
        text = _patterns[spelling].sub("***", text)
    return _SECRET_IN_TEXT.sub("***", text)
