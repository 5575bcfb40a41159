"""The `diagnose` tool."""

from typing import Any

from dbloupe.explore.diagnosis import diagnose
from dbloupe.gate.budget import largest
from dbloupe.model.diagnosis import TOPICS, Finding
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool


async def _diagnose(call: Call) -> dict[str, Any]:
    topics = [call.arguments["topic"]] if "topic" in call.arguments else TOPICS
    diagnosis = await call.connection.visit(lambda visit: diagnose(visit, topics))
    findings = list(map(_shown, diagnosis.findings))

    def reply(count: int) -> dict[str, Any]:
        cut = {"truncated": True, "note": "Only the worst fit (max_bytes). Ask for one topic."}
        unchecked = {"not_checked": diagnosis.not_checked} if diagnosis.not_checked else {}
        return (cut if count < len(findings) else {}) | {"findings": findings[:count]} | unchecked

    return reply(largest(len(findings), lambda count: json_size(reply(count)) <= call.connection.limits.max_bytes))


def _shown(finding: Finding) -> dict[str, str]:
    facts = {"severity": finding.severity.name.lower(), "finding": finding.text, "sql": finding.sql, "fix": finding.fix}
    return {key: fact for key, fact in facts.items() if fact}


DIAGNOSE = Tool(
    "diagnose",
    "What is wrong with the database now, worst first.",
    [Argument("topic", "string", "Default: all", choices=TOPICS)],
    _diagnose,
    offered_by=lambda connection: connection.diagnoses,
)
