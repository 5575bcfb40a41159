"""The README's transcript is what the demo really answers."""

import json
import re
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"


def test_the_transcript_is_real(serve):
    [transcript] = re.findall(r"```text\n(.*?)```", README.read_text("utf-8"), re.DOTALL)
    calls = [re.fullmatch(r"(\w+) (.*?)\n(.*)", part, re.DOTALL).groups() for part in transcript.split("\n\n")]
    assert [tool for tool, _, _ in calls] == ["search_schema", "query"]
    assistant = serve("--demo")
    for tool, arguments, reply in calls:
        assert assistant.call(tool, **json.loads(arguments)) == json.loads(reply)
