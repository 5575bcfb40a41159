"""The `explain` tool."""

from dbloupe.gate.budget import largest, shorten
from dbloupe.gate.connection import Connections
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.query import PARAMS, SQL
from dbloupe.tools.tool import Call, Tool


def explain_tool(connections: Connections) -> Tool:
    arguments = [SQL, PARAMS, Argument("analyze", "boolean", "Also run it, for real rows and times")]
    if modes := list(dict.fromkeys(mode for each in connections for mode in each.capabilities.plan_modes)):
        arguments.append(Argument("mode", "string", choices=modes))
    return Tool("explain", "Show a query's plan.", arguments, _explain)


async def _explain(call: Call) -> dict[str, object]:
    given, max_bytes = call.arguments, call.connection.limits.max_bytes
    plan = await call.connection.visit(
        lambda visit: visit.explain(
            given["sql"], given.get("params", {}), analyze=given.get("analyze", False), mode=given.get("mode")
        )
    )
    whole: dict[str, object] = {"plan": plan.text, "findings": []}
    if json_size(whole) <= max_bytes:
        return whole

    def cut(chars: int) -> dict[str, object]:
        note = f"The plan was cut (max_bytes={max_bytes}). Explain one part of the query at a time."
        return {"truncated": True, "note": note} | whole | {"plan": shorten(plan.text, chars)}

    return cut(largest(len(plan.text), lambda chars: json_size(cut(chars)) <= max_bytes) or 1)
