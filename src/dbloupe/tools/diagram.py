"""What answers the diagram resource. It is called as a tool is, but never listed."""

from dbloupe.explore.diagram import diagram
from dbloupe.tools.tool import Call, Tool


async def _diagram(call: Call) -> str:
    return await call.connection.visit(
        lambda visit: diagram(visit.snapshot().tables, visit.dialect, visit.limits.max_bytes)
    )


DIAGRAM = Tool("diagram", "The tables and their keys, for Mermaid", [], _diagram)
