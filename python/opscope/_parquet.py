"""Writes runs as Parquet, one file for each run and table, so that a folder holds any number of machines' captures."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opscope import _command
from opscope._command import Error, PathLike
from opscope._results import Run

if TYPE_CHECKING:
    import pyarrow

BATCH_ROWS = 65_536
# `calls` and `total_ns` have fractions where ops were sampled. `flops` and `bytes` are those of all the calls.
OPS_VIEW = """
CREATE TEMP VIEW parquet_ops AS
SELECT name, backend, phase, context, layer, block, weight, tensor, shape, method, total(calls) AS calls,
  total(total_ns) AS total_ns, sum(calls * 1.0 * flops) AS flops, sum(calls * 1.0 * bytes) AS bytes
FROM ops GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
"""
SOURCES = {"ops": "parquet_ops", "requests": "requests", "phases": "phases"}
# By its name a `started_at` column is a time, and by its lack of a declared type a sum.
ARROW_TYPES = {"INTEGER": "int64", "TEXT": "string", "REAL": "float64", "": "float64"}


def _moment(text: str | None) -> datetime.datetime | None:
    return datetime.datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None


def _digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:16]


def _identity_of(run: Run, label: str) -> dict[str, pyarrow.Scalar]:
    import pyarrow

    report = run.report()
    summary = report["summary"]
    models = dict.fromkeys(row["model_title"] for row in report.get("contexts", []) if row.get("model_title"))
    texts = {
        "run_id": summary.get("run_id") or _digest_of(run.path),
        "run_file": label,
        "run_program": os.path.basename(summary["command"][0]) if summary["command"] else None,
        "run_model": " + ".join(models) or None,
        "run_cpu": summary["cpu"],
    }
    return {name: pyarrow.scalar(text, pyarrow.string()) for name, text in texts.items()} | {
        "run_cores": pyarrow.scalar(summary["cores"], pyarrow.int64()),
        "run_started_at": pyarrow.scalar(_moment(summary.get("started_at")), pyarrow.timestamp("ms", "UTC")),
        "run_complete": pyarrow.scalar(summary["complete"], pyarrow.bool_()),
    }


def _write_table(database: sqlite3.Connection, source: str, identity: dict[str, Any], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    moment = pyarrow.timestamp("ms", "UTC")
    own = [
        pyarrow.field(name, moment if name == "started_at" else ARROW_TYPES[declared])
        for _, name, declared, *_ in database.execute(f"PRAGMA table_info({source})")
    ]
    schema = pyarrow.schema([*(pyarrow.field(name, value.type) for name, value in identity.items()), *own])
    path.parent.mkdir(parents=True, exist_ok=True)
    # Readers pass over a name that begins with a dot.
    unfinished = path.with_name(f".{path.stem}-{os.getpid()}")
    try:
        with pyarrow.parquet.ParquetWriter(unfinished, schema, compression="zstd") as writer:
            cursor = database.execute(f"SELECT * FROM {source}")
            while rows := cursor.fetchmany(BATCH_ROWS):
                arrays = [pyarrow.repeat(value, len(rows)) for value in identity.values()]
                for field, values in zip(own, zip(*rows)):
                    arrays.append(pyarrow.array(map(_moment, values) if field.type == moment else values, field.type))
                writer.write_batch(pyarrow.record_batch(arrays, schema=schema))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _write_run(path: Path, label: str, folder: Path) -> str:
    run = Run(path)
    identity = _identity_of(run, label)
    run_id: str = identity["run_id"].as_py()
    with tempfile.TemporaryDirectory(prefix="opscope-") as scratch:
        exported = Path(scratch) / "run.sqlite"
        _command.run(["export", run.path, "--to=sqlite", f"--output={exported}"])
        with contextlib.closing(sqlite3.connect(exported)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            database.execute(OPS_VIEW)
            for table, source in SOURCES.items():
                _write_table(database, source, identity, folder / table / f"opscope-{run_id}.parquet")
    return run_id


def files_in(paths: Iterable[PathLike]) -> Iterator[tuple[Path, str]]:
    """Each with its label: a file's name, or its path within the folder that was named."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield path, path.name
            continue
        found = sorted(path.rglob("*.opscope"))
        if not found:
            raise Error(f"{path} holds no file *.opscope")
        yield from ((file, file.relative_to(path).as_posix()) for file in found)


def to_parquet(runs: Run | PathLike | Iterable[Run | PathLike], folder: PathLike) -> list[str]:
    """Writes each whole run to `ops`, `requests` and `phases` under `folder`, and returns the runs' ids.

    A run may also be a folder, which is searched for captures. A run that was written before is replaced. If some
    cannot be read, the others are written, and Error then names those. Needs pyarrow.
    """
    listed = [runs] if isinstance(runs, (Run, str, os.PathLike)) else runs
    ids, failures = [], []
    for path, label in list(files_in(it.path if isinstance(it, Run) else it for it in listed)):
        try:
            ids.append(_write_run(path, label.encode(errors="replace").decode(), Path(folder)))
        except Error as error:
            failures.append(str(error))
    if failures:
        raise Error("\n".join([f"{len(failures)} of {len(failures) + len(ids)} files could not be read:", *failures]))
    return ids
