"""Markdown in which users' text stays text."""

import re
from collections.abc import Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(escaped, line)) + " |" for line in lines)


def escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(text.split()))
