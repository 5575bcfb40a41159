"""Running `dbloupe doctor` and `dbloupe grants` in this process."""

import io
import re
from contextlib import redirect_stdout
from typing import NamedTuple

from dbloupe.cli.main import parse_command_line


class Report(NamedTuple):
    status: int
    text: str

    def on(self, topic):
        """Each finding as `verdict: text`, with its fix."""
        found = re.findall(rf"^  (\w+) +{topic} +(.*(?:\n +Fix: .*)?)", self.text, re.MULTILINE)
        return "\n".join(f"{verdict}: {' '.join(text.split())}" for verdict, text in found)


def printed(command, *arguments):
    module, options = parse_command_line([command, *map(str, arguments)])
    with redirect_stdout(output := io.TextIOWrapper(io.BytesIO())):
        status = module.run(options)
    return status, output.buffer.getvalue().decode()


def grants(*arguments):
    status, script = printed("grants", *arguments)
    assert status == 0
    return script


def doctor(*arguments):
    return Report(*printed("doctor", *arguments))
