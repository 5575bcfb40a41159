"""The one place where tools are called, and where each call is recorded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from dbloupe.gate.connection import Connection
from dbloupe.gate.connections import Connections
from dbloupe.model.caller import AnswerAwaitedError, Caller
from dbloupe.model.errors import ErrorKind, LoupeError, did_you_mean
from dbloupe.tools.arguments import Argument, read_arguments
from dbloupe.tools.auditing import Auditing
from dbloupe.tools.reply import Reply, as_told, failure, success, unexpected
from dbloupe.tools.tool import Call, Tool

_CONNECTION = Argument("connection", "string")
_NOBODY_TO_ASK = Caller()


class Toolbox:
    def __init__(self, connections: Connections, tools: Iterable[Tool]) -> None:
        self.connections = connections
        self.tools: Mapping[str, Tool] = {tool.name: self._as_offered(tool) for tool in tools}
        # Resources, prompts and notes rest on these alone, since a saved query may have taken another's name.
        self.native: Mapping[str, Tool] = {name: tool for name, tool in self.tools.items() if not tool.saved}

    async def call(
        self, name: str, given: Mapping[str, object], caller: Caller = _NOBODY_TO_ASK, unlisted: Tool | None = None
    ) -> Reply:
        """Every failure comes back as a reply. `unlisted` is a tool that only the server itself may call."""
        tool = unlisted or self.tools.get(name)
        target = self._target(tool, given)
        connection = target or self.connections.named(None)
        audit = connection.audit if target else self.connections.audit or connection.audit
        with Auditing(audit, self.connections.identity, tool, target, given) as auditing:
            try:
                if not tool:
                    advice = did_you_mean(name, self.tools) or f"The tools are: {', '.join(self.tools) or 'none'}."
                    raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"there is no tool named {name!r}", advice)
                call = self._checked(tool, given, connection, caller)
                auditing.before_running(call.arguments)
                result = await tool.run(call)
                reply = success(result, connection.limits.max_bytes)
                auditing.succeeded(result)
                return reply
            except AnswerAwaitedError:
                raise
            except LoupeError as error:
                failed = error
            except Exception as error:
                failed = unexpected(name, error)
            auditing.failed(failed)
            return failure(as_told(failed, target), connection.limits.max_bytes)

    def _target(self, tool: Tool | None, given: Mapping[str, object]) -> Connection | None:
        """Known before the arguments are checked, so that the right connection's settings hold for a bad one too."""
        if tool and tool.saved:
            return tool.saved[0]
        named = "" if given.get("connection") is None else str(given["connection"])
        is_known = tool and tool.takes_connection and (not named or named in self.connections)
        return self.connections.named(named) if is_known else None

    def _checked(self, tool: Tool, given: Mapping[str, object], connection: Connection, caller: Caller) -> Call:
        # With one connection the argument is not advertised, but a caller who names it is not wrong.
        arguments = read_arguments(tool.arguments if tool.saved else [*tool.arguments, _CONNECTION], given)
        if not tool.saved:
            self.connections.named(arguments.get("connection"))
        if not tool.offered_by(connection):
            others = ", ".join(each.name for each in self.connections if tool.offered_by(each))
            raise LoupeError(ErrorKind.REFUSED, f"{connection.name} does not offer {tool.name}", f"These do: {others}.")
        return Call(connection, self.connections, arguments, self.native, caller)

    def _as_offered(self, tool: Tool) -> Tool:
        if len(self.connections) == 1 or not tool.takes_connection:
            return tool
        connection = replace(_CONNECTION, description=f"Default: {self.connections.named(None).name}")
        return replace(tool, arguments=[*tool.arguments, connection])
