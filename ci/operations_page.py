"""The tables of docs/operations.md, made from the code and the alert rules."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import typer
import yaml

from ci.config_files import ROOT
from vmoperator.cli.main import app
from vmoperator.metrics.scrape import DECLARED

PAGE = "docs/operations.md"
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def page() -> str:
    tables = {
        "flags": _table(("Flag", "Variable", "Default", "Meaning"), _flags()),
        "metrics": _table(("Metric", "Type", "Labels", "Meaning"), _metrics()),
        "alerts": _table(("Alert", "Severity", "After", "What to do"), _alerts()),
    }
    text = (ROOT / PAGE).read_text(encoding="utf-8")
    return _BLOCK.sub(lambda block: block[1] + tables[block[2]] + block[3], text)


def _flags() -> Iterator[Sequence[str]]:
    group: Any = typer.main.get_command(app)
    for option in group.commands["run"].params:
        flag = f"{option.opts[0]} {option.metavar or ''}".rstrip()
        default = "" if option.default is None else f"`{str(option.default).lower()}`"
        yield f"`{flag}`", f"`{option.envvar}`", default, option.help


def _metrics() -> Iterator[Sequence[str]]:
    for name, metric in sorted(DECLARED.items()):
        yield f"`{name}`", metric.type, ", ".join(metric.labels), metric.help


def _alerts() -> Iterator[Sequence[str]]:
    rules = yaml.safe_load((ROOT / "config/monitoring/alerts.yaml").read_text(encoding="utf-8"))
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        advice = rule["annotations"]["description"]
        yield f"`{rule['alert']}`", rule["labels"]["severity"], rule.get("for", "at once"), advice


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
