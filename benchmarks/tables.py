"""Makes the manual's tables from the kept results. A page marks one with `<!-- table NAME -->` and `<!-- end -->`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_PLACE = re.compile(r"(<!-- table (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(result: Mapping[str, Any]) -> str:
    headings = list(dict.fromkeys(heading for row in result["rows"] for heading in row))
    rows = [headings, ["---"] * len(headings), *([row.get(each, "") for each in headings] for row in result["rows"])]
    lines = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    return f"{lines}\n<sub>`{result['command']}` at {result['commit']}, on {result['machine']}</sub>\n"


def with_tables(page: str) -> str:
    def filled(place: re.Match[str]) -> str:
        return place[1] + table(json.loads((RESULTS / f"{place[2]}.json").read_text(encoding="utf-8"))) + place[3]

    return _PLACE.sub(filled, page)


def update_manual() -> None:
    for path in PAGES:
        path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
