"""A run, and the difference between runs, as `opscope report` and `opscope diff` give them."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opscope import _command
from opscope._command import Error, PathLike
from opscope._table import Table

# A notebook stores the page in its own file.
INLINE_SPANS = 200_000


def _table_of(report: dict[str, Any], key: str) -> Table:
    if not isinstance(report.get(key), list):
        raise KeyError(f"there is no table {key!r} in this report; it has {', '.join(_table_keys(report))}")
    return Table(dict(row) for row in report[key])


def _table_keys(report: dict[str, Any]) -> list[str]:
    return [key for key, value in report.items() if isinstance(value, list)]


def _inline(page: str) -> str:
    style = "width: 100%; height: 720px; border: 0"
    sandbox = "allow-scripts allow-downloads"
    return f'<iframe sandbox="{sandbox}" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


class Run:
    """A capture, or any other file that `opscope report` reads. In a notebook it shows as its page."""

    def __init__(self, path: PathLike, filters: dict[str, object] | None = None) -> None:
        self.path = Path(path).absolute()
        self._filters = filters or {}
        self._reports: dict[tuple[object, ...], dict[str, Any]] = {}

    def _ask(self, command: str, **options: object) -> str:
        chosen = _command.as_options({**self._filters, **options})
        return _command.run([command, self.path, *chosen]).stdout.decode(errors="replace")

    def report(self, **options: object) -> dict[str, Any]:
        """What `report --format json` prints. The options are its own, as in `by="layer"` or `all=True`."""
        # A capture may still be growing.
        state = self.path.stat() if self.path.exists() else None
        version = (state.st_size, state.st_mtime_ns) if state else None
        self._reports = {key: report for key, report in self._reports.items() if key[0] == version}
        key = (version, *_command.as_options(options))
        if key not in self._reports:
            self._reports[key] = json.loads(self._ask("report", **options, format="json"))
        return self._reports[key]

    def table(self, key: str, **options: object) -> Table:
        """A table by its JSON key, such as "rows", "phases" or "requests". Raises KeyError if this run has none."""
        report = self.report(**options)
        return _table_of(report if key in report else self.report(**{**options, "all": True}), key)

    @property
    def tables(self) -> list[str]:
        """The keys that `table` takes for this run."""
        return list(dict.fromkeys(_table_keys(self.report()) + _table_keys(self.report(all=True))))

    @property
    def summary(self) -> dict[str, Any]:
        return dict(self.report()["summary"])

    @property
    def findings(self) -> Table:
        return self.table("findings")

    def query(self, sql: str) -> Table:
        """The answer of `opscope query`. Of the filters, only `start` and `until` work with it."""
        if others := [name for name, value in self._filters.items() if value and name not in ("from", "until")]:
            raise Error(f"a query takes no filter by {others[0]}; write that in its WHERE")
        options = _command.as_options(self._filters)
        done = _command.run(["query", "--format=json", *options, "--", self.path, sql])
        return Table(json.loads(done.stdout)["rows"])

    def text(self, **options: object) -> str:
        """The report as the terminal shows it."""
        return self._ask("report", **options)

    def page(self, **options: object) -> str:
        """The HTML of `opscope view`."""
        return self._ask("view", **options, output="-")

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<opscope.Run {self.path.name}>"

    def _repr_html_(self) -> str:
        return _inline(self.page(max_spans=INLINE_SPANS))


def open(
    path: PathLike,
    *,
    phase: str | Sequence[str] | None = None,
    context: int | Sequence[int] | None = None,
    start: str | None = None,
    until: str | None = None,
    name: str | None = None,
    backend: str | None = None,
) -> Run:
    """Reads a file, or raises Error. The filters are `report`'s; `start` is its --from, such as "1.5s" or "-10s"."""
    run = Run(
        path, {"phase": phase, "context": context, "from": start, "until": until, "name": name, "backend": backend}
    )
    run.report()
    return run


class Diff:
    """What changed from side A to side B. In a notebook it shows as its page."""

    def __init__(self, files: list[str], filters: dict[str, object], options: dict[str, object]) -> None:
        self._reading = [*files, *_command.as_options(filters)]
        self._comparing = ["diff", *self._reading, *_command.as_options(options)]
        done = _command.run([*self._comparing, "--format=json"], good_statuses=(0, 1, 3))
        self.report: dict[str, Any] = json.loads(done.stdout)
        """What `diff --format json` prints."""
        self.failed = done.returncode == 1
        """Whether a phase is slower by more than `fail_above`."""
        self.too_noisy = done.returncode == 3
        """Whether other programs disturbed the runs too much to tell that."""

    def table(self, key: str) -> Table:
        return _table_of(self.report, key)

    @property
    def tables(self) -> list[str]:
        return _table_keys(self.report)

    def page(self, **options: object) -> str:
        return _command.run(["view", *self._reading, *_command.as_options(options), "--output=-"]).stdout.decode()

    def __str__(self) -> str:
        return _command.run(self._comparing, good_statuses=(0, 1, 3)).stdout.decode(errors="replace")

    def _repr_html_(self) -> str:
        return _inline(self.page(max_spans=INLINE_SPANS))


def diff(
    a: Run | PathLike | Sequence[Run | PathLike], b: Run | PathLike | Sequence[Run | PathLike], **options: object
) -> Diff:
    """Compares two runs, or several a side. The options are those of `opscope diff`, as in `fail_above="3%"`."""
    sides = [[side] if isinstance(side, (Run, str, os.PathLike)) else list(side) for side in (a, b)]
    if not all(sides):
        raise Error("each side of a diff needs at least one run")
    runs = [[it if isinstance(it, Run) else Run(it) for it in side] for side in sides]
    chosen = [{name: value for name, value in run._filters.items() if value} for side in runs for run in side]
    if any(filters != chosen[0] for filters in chosen):
        raise Error("the runs of a diff must have been opened with the same filters")
    if "start" in options:
        options["from"] = options.pop("start")
    reading = ("phase", "context", "from", "until", "name", "backend")
    filters = chosen[0] | {name: options.pop(name) for name in reading if name in options}
    return Diff([*(str(run.path) for run in runs[0]), "--vs", *(str(run.path) for run in runs[1])], filters, options)
