"""Reading a command line without ever repeating a value from it."""

import argparse
import re
from typing import NoReturn

from dbloupe.config.redaction import redact
from dbloupe.model.errors import did_you_mean

_ECHOED_VALUE = re.compile(r"(invalid choice|ignored explicit argument):? .*?(?= \(choose from [^(]*$|$)", re.DOTALL)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A stray argument may be a password or hold one, so only the flags among them are repeated.
        if message.startswith("unrecognized arguments"):
            flags = [word.partition("=")[0] for word in message.split() if word.startswith("--")]
            message = f"unrecognized arguments: {' '.join(flags)}".rstrip(": ")
            if advice := flags and did_you_mean(flags[0], self._option_string_actions):
                message += f". {advice}"
        message = _ECHOED_VALUE.sub(r"\1", message)
        super().error(redact(message))
