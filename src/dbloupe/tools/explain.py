"""The `explain` tool."""

from dbloupe.explore.advice import with_advice
from dbloupe.explore.findings import Findings
from dbloupe.gate.budget import largest, shorten
from dbloupe.gate.connections import Connections
from dbloupe.gate.visit import Visit
from dbloupe.model.results import Plan
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.query import PARAMS, SQL
from dbloupe.tools.tool import Call, Tool


def explain_tool(connections: Connections) -> Tool:
    arguments = [SQL, PARAMS, Argument("analyze", "boolean", "Also run it, for real rows and times")]
    if modes := list(dict.fromkeys(mode for each in connections for mode in each.capabilities.plan_modes)):
        arguments.append(Argument("mode", "string", choices=modes))
    return Tool("explain", "A query's plan, and what makes it slow.", arguments, _explain)


async def _explain(call: Call) -> dict[str, object]:
    given, max_bytes = call.arguments, call.connection.limits.max_bytes
    sql, params = given["sql"], given.get("params", {})

    def work(visit: Visit) -> tuple[Plan, list[str]]:
        plan = visit.explain(sql, params, analyze=given.get("analyze", False), mode=given.get("mode"))
        return plan, Findings(visit, sql, params).of(plan)

    plan, findings = await with_advice(call.connection, sql, call.connection.visit(work))
    whole: dict[str, object] = {"plan": plan.text, "findings": findings}
    if json_size(whole) <= max_bytes:
        return whole

    def cut(chars: int) -> dict[str, object]:
        note = f"The plan was cut (max_bytes={max_bytes}). Explain one part of the query at a time."
        first = findings[: largest(len(findings), lambda count: json_size(findings[:count]) <= max_bytes // 3)]
        return {"truncated": True, "note": note, "plan": shorten(plan.text, chars), "findings": first}

    return cut(largest(len(plan.text), lambda chars: json_size(cut(chars)) <= max_bytes) or 1)
