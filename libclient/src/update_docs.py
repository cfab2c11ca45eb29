#!/usr/bin/python3
"""Rewrites the generated parts of docs/library.md from muster.h and the first example. With --check, only compares."""

import re
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "library.md"


def prose(comment: str) -> str:
    """A comment's words as a paragraph, with C names in code spans."""
    words = " ".join(re.sub(r"^\s*/?\*+/?|\*/\s*$", "", line) for line in comment.splitlines()).split()
    text = re.sub(r"(?<![`$\w])(muster_\w+|MUSTER_\w+|NULL)\b", r"`\1`", " ".join(words))
    return textwrap.fill(text, 120, break_on_hyphens=False)


def rules(header: str) -> list[str]:
    """The opening comment: a title, then headings with lists under them."""
    blocks = []
    for section in header[: header.index("*/")].split("\n *\n")[1:]:
        heading, *items = re.split(r"\n \*  - ", section)
        blocks.append("### " + prose(heading))
        blocks.append("\n".join("- " + prose(item).replace("\n", "\n  ") for item in items))
    return blocks


def reference(header: str) -> str:
    blocks = rules(header)
    body = header[header.index("/* ---- ") : header.index("#pragma GCC visibility pop")]
    for paragraph in body.strip().split("\n\n"):
        if heading := re.fullmatch(r"/\* ---- (.*) ---- \*/", paragraph):
            blocks.append("### " + heading[1])
        elif re.fullmatch(r"/\*((?!\*/).)*\*/", paragraph, re.DOTALL):
            blocks.append(prose(paragraph))
        elif commented := re.fullmatch(r"(/\*.*?\*/)\n(.*)", paragraph, re.DOTALL):
            blocks.append(f"```c\n{commented[2]}\n```\n\n{prose(commented[1])}")
        else:
            blocks.append(f"```c\n{paragraph}\n```")
    return "\n\n".join(blocks).replace("\n```\n\n```c\n", "\n\n")


def whole_header() -> str:
    """muster.h, with muster_jobs.h in its place."""
    include = ROOT / "libclient" / "include"
    jobs = (include / "muster_jobs.h").read_text()
    return (include / "muster.h").read_text().replace('#include "muster_jobs.h"\n', jobs[jobs.index("/* ---- ") :])


def fill(page: str, name: str, text: str) -> str:
    start, end = f"<!-- generated: {name} -->\n", "\n<!-- end -->"
    before, rest = page.split(start)
    return before + start + text + rest[rest.index(end) :]


def main(arguments: list[str]) -> int | str:
    old = PAGE.read_text()
    example = (ROOT / "libclient" / "examples" / "service.c").read_text()
    new = fill(old, "example", f"```c\n{example}```")
    new = fill(new, "reference", reference(whole_header()))
    if arguments == ["--check"]:
        return 0 if new == old else f"{PAGE} is out of date; run {__file__}"
    PAGE.write_text(new)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
