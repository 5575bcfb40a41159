"""The forms of values that several tables of settings share."""

from typing import Annotated

from msgspec import Meta

Text = Annotated[str, Meta(description="text, in quotes")]
Variable = Annotated[str, Meta(pattern=r"\A[A-Za-z_]\w*\Z", description="the name of an environment variable")]
Switch = Annotated[bool, Meta(description="true or false, without quotes")]
Texts = Annotated[tuple[str, ...], Meta(description='a list of texts, as in ["one", "two"]')]
