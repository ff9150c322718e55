"""Fills the generated blocks of a page, and leaves the text around them as it was written."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ci.config_files import ROOT

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: str, blocks: Mapping[str, str]) -> str:
    text = (ROOT / page).read_text(encoding="utf-8")
    found = sorted(block[2] for block in _BLOCK.finditer(text))
    if found != sorted(blocks):
        raise SystemExit(f"{page} needs one generated block each for: {', '.join(blocks)}.")
    return _BLOCK.sub(lambda block: block[1] + blocks[block[2]] + block[3], text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
