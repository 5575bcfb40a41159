"""What a profile is."""

import argparse
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from dbloupe.config.sign_in import SignIn
from dbloupe.model.caller import AnswerAwaitedError, Caller, Identity
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.recipe import Recipe
from dbloupe.model.values import json_text
from dbloupe.tools.arguments import Argument, read_arguments
from dbloupe.tools.reply import safe_text, unexpected
from dbloupe.tools.tool import Effect


@dataclass(frozen=True, slots=True)
class Offer:
    """A tool. It has its method's name, and the method takes each argument as a keyword in snake_case."""

    run: Callable[..., Awaitable[object]]
    description: str
    arguments: Sequence[Argument] = ()
    effect: Effect = Effect.READS
    is_open_world: bool = False
    # Whether the method also takes `caller`.
    asks: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__


@dataclass(frozen=True, slots=True)
class Resource:
    # A template ends in one {name}, whose value `read` takes.
    uri: str
    name: str
    description: str
    mime_type: str
    read: Callable[..., Awaitable[str]]


@dataclass(frozen=True, slots=True)
class Answer:
    text: str | None
    structured: object = None
    is_error: bool = False
    # Makes it a JSON-RPC error, and no tool result.
    error_code: int | None = None


@dataclass(frozen=True, slots=True)
class Web:
    """How a profile is served over HTTP."""

    host: str
    port: int
    sign_in: SignIn | None
    origin: str
    metric_prefix: str
    request_seconds: float
    # For each route of the original's that is not offered, what to tell whoever asks for it.
    withdrawn_routes: Mapping[str, str]


class Profile(ABC):
    """Making one, from its flags, checks its settings (`SettingsError`) and connects to nothing."""

    server_name: ClassVar[str]
    ignores_unknown_flags: ClassVar[bool] = False
    # The original's own command, which a configuration may have among its arguments.
    command_words: ClassVar[Sequence[str]] = ()
    # What stands before a complaint about the settings, and the exit status.
    failed_start: ClassVar[tuple[str, int]] = "dbloupe: ", 2

    tools: Sequence[Offer] = ()
    resources: Sequence[Resource] = ()
    prompts: Sequence[Recipe] = ()
    instructions: str | None = None
    web: Web | None = None
    log_level: int = logging.INFO
    logs_json: bool = False
    # For the log, at the start.
    notices: Sequence[str] = ()

    @abstractmethod
    def __init__(self, flags: argparse.Namespace) -> None: ...

    @classmethod  # noqa: B027 (some originals have no flags)
    def add_flags(cls, parser: argparse.ArgumentParser) -> None:
        """The original's own."""

    @abstractmethod
    def failure(self, tool: str, error: LoupeError, given: Mapping[str, object]) -> Answer:
        """The error's message is already free of secrets. Its suggestion names native tools, so it is of no use."""

    @abstractmethod
    async def close(self) -> None: ...

    def success(self, result: object) -> Answer:
        return Answer(json_text(result), result)

    def spelt_as_declared(self, given: Mapping[str, object]) -> Mapping[str, object]:
        """For arguments that are also accepted in another form."""
        return given

    def why_absent(self, tool: str) -> str:
        return f"Unknown tool: {tool!r}"

    def seen_by(self, identity: Identity) -> Self | None:
        """Over HTTP. None for a caller who has no access."""
        return self

    async def call(self, name: str, given: Mapping[str, object], caller: Caller) -> Answer:
        try:
            if not (tool := next((each for each in self.tools if each.name == name), None)):
                raise invalid(self.why_absent(name))
            arguments = read_arguments(tool.arguments, self.spelt_as_declared(given))
            keywords = {_snake_case(key): value for key, value in arguments.items()}
            return self.success(await tool.run(**keywords, **({"caller": caller} if tool.asks else {})))
        except AnswerAwaitedError:
            raise
        except LoupeError as error:
            failed = error
        except Exception as error:
            failed = unexpected(name, error)
        failed.message = safe_text(failed.message)
        return self.failure(name, failed, given)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.close()


def invalid(message: str) -> LoupeError:
    return LoupeError(ErrorKind.INVALID_ARGUMENT, message)


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
