"""The text and the JSON report of every fixture, held to the files in tests/golden.

After a change that is meant to alter reports, run these tests with OPSCOPE_UPDATE_GOLDEN=1 and read the diff.
"""

import difflib
import json
import os
import shutil
from pathlib import Path

import pytest

from support import FIXTURES, opscope

GOLDEN = FIXTURES.parent / "golden"
UPDATES = os.environ.get("OPSCOPE_UPDATE_GOLDEN") == "1"
ADVICE = "If that is intended, run the test with OPSCOPE_UPDATE_GOLDEN=1."
INPUTS = sorted(
    path.relative_to(FIXTURES).as_posix()
    for path in [*FIXTURES.rglob("*.opscope"), *(FIXTURES / "import").rglob("*")]
    if path.is_file() and path.name != "README.md"
)
FORMATS = {"txt": "text", "json": "json"}
SHOWN_LINES = 24
SHOWN_COLUMNS = 200


def one_row_to_a_line(value, indent=""):
    """JSON in which a changed row is one changed line. A row is an element of a list, whatever it holds."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(key)}: {one_row_to_a_line(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value:
        lines = [inner + json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False)


def rounded(number):
    """The last digits depend on whether the compiler fuses a multiplication with an addition."""
    return float(f"{float(number):.9g}")


def report_of(fixture, form):
    """Made from a copy, so that the report names no folder and its side files stay out of the repository."""
    name = Path(fixture).name
    shutil.copyfile(FIXTURES / fixture, name)
    settings = {"COLUMNS": 120, "LC_ALL": "C.UTF-8", "TZ": "UTC", "OPSCOPE_ROOFS": "no-roofs"}
    text = opscope("report", name, "--all", "--format", form, env=settings).stdout
    return one_row_to_a_line(json.loads(text, parse_float=rounded)) + "\n" if form == "json" else text


def short_diff(expected, actual):
    lines = list(difflib.unified_diff(expected.split("\n"), actual.split("\n"), "golden", "now", n=0, lineterm=""))
    # A row of JSON can be longer than a screen, so the lines are cut around the first difference.
    first = [next((line[1:] for line in lines[2:] if line[0] == sign), "") for sign in "-+"]
    start = max(0, len(os.path.commonprefix(first)) - SHOWN_COLUMNS * 3 // 4)
    shown = [line[0] + "…" + line[1 + start :] if start and len(line) > start else line for line in lines[:SHOWN_LINES]]
    more = [f"… and {len(lines) - SHOWN_LINES} more lines"] if len(lines) > SHOWN_LINES else []
    return "\n".join([line[:SHOWN_COLUMNS] for line in shown] + more)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("fixture", INPUTS)
def test_the_report_is_as_it_was(fixture, suffix):
    golden = GOLDEN / f"{fixture}.{suffix}"
    actual = report_of(fixture, FORMATS[suffix])
    if UPDATES:
        golden.parent.mkdir(parents=True, exist_ok=True)
        golden.write_text(actual, encoding="utf-8")
    if not golden.exists():
        pytest.fail(f"{fixture} has no golden file. Run the test with OPSCOPE_UPDATE_GOLDEN=1.", pytrace=False)
    if (expected := golden.read_text(encoding="utf-8")) != actual:
        pytest.fail(f"The report of {fixture} has changed. {ADVICE}\n{short_diff(expected, actual)}", pytrace=False)


def test_every_golden_file_has_a_fixture():
    wanted = {GOLDEN / f"{fixture}.{suffix}" for fixture in INPUTS for suffix in FORMATS}
    stale = sorted(path for path in GOLDEN.rglob("*") if path.is_file() and path not in wanted)
    for path in stale if UPDATES else []:
        path.unlink()
    assert not [path.name for path in stale if path.exists()], "OPSCOPE_UPDATE_GOLDEN=1 removes these"
