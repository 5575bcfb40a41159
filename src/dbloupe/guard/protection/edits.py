"""Changes to a statement's text, and taking them back out of what the database says."""

import re

from dbloupe.guard.protection.names import Names


class Edits:
    def __init__(self, names: Names, role: str = "absent") -> None:
        """`role` keeps the made-up names of two rounds of edits apart."""
        self._names, self._role = names, role
        # By the index of the first token that is replaced: the last one, and the new text.
        self._changes: dict[int, tuple[int, str]] = {}
        self._stand_ins: dict[str, str] = {}
        # The names that were made to lead nowhere.
        self.absent: set[str] = set()

    def replace(self, first: int, last: int, text: str) -> None:
        self._changes[first] = last, text

    def append(self, index: int, text: str) -> None:
        last, before = self._changes.get(index, (index, self._names.tokens[index].text))
        self._changes[index] = last, before + text

    def make_absent(self, index: int) -> None:
        """The database then fails in its own words, as it does for any name that it does not have."""
        self.absent.add(name := self._names.stored[index])
        self.replace(index, index, self._stand_in(name, self._role))

    def alias_as_absent(self, index: int) -> None:
        """So that the table answers to its own name where that was made absent."""
        self.append(index, f" AS {self._stand_in(self._names.stored[index], self._role)}")

    def rename_query(self, index: int, *, keep_name: bool = False) -> None:
        """So that it cannot be taken for the table of the same name, nor the table for it."""
        name = self._names.stored[index]
        text = self._stand_in(self._names.loose[index], "query")
        self.replace(index, index, f"{text} AS {self._names.dialect.quote(name)}" if keep_name else text)

    def applied_to(self, sql: str) -> str:
        tokens, parts, position = self._names.tokens, [], 0
        for first, (last, text) in sorted(self._changes.items()):
            before = sql[position : tokens[first].start]
            # The spaces keep the new text from fusing with a word next to the old one's quotes.
            parts += [before, " " * bool(re.search(r"\w\Z", before)), text]
            position = tokens[last].end
            parts.append(" " * bool(re.match(r"[\w\"'`]", sql[position : position + 1])))
        return "".join(parts) + sql[position:]

    def undone_in(self, text: str) -> str:
        """For an error's message, or for a result column that the database named after its expression."""
        tokens = self._names.tokens
        for first, (last, new) in self._changes.items():
            if new.startswith("(SELECT") and "(SELECT" in text:
                # A database may print it with quotes of its own.
                requoted = re.sub(r"\w+", r'"?\g<0>"?', re.escape(new.replace('"', "")))
                old = "".join(token.text for token in tokens.all[first : last + 1])
                text = re.sub(requoted, old.replace("\\", r"\\"), text)
        for stand_in, name in self._stand_ins.items():
            text = text.replace(stand_in, name).replace(stand_in.upper(), name)
        return text

    def _stand_in(self, name: str, role: str) -> str:
        known = (each for each, meant in self._stand_ins.items() if meant == name and each.endswith(role))
        stand_in = next(known, f"dbloupe_{len(self._stand_ins)}_{role}")
        self._stand_ins[stand_in] = name
        return stand_in
