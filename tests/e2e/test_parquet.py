"""Parquet, read by DuckDB and by Spark."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import duckdb
import pytest

import opscope as package
from scripts import assets
from support import FIXTURES, execute, report

CAPTURES = (
    *("cpu-moe", "cuda-cpu-moe", "cuda-sampled", "cuda-server-draft", "cuda-server-waits"),
    *("cuda-server-run", "diffusion", "lazy-image", "ollama-cuda", "vulkan-exact"),
)


def convert(*arguments, check=True):
    command = [sys.executable, "-m", "opscope", "parquet", *arguments]
    return execute(command, check=check, env={"PYTHONPATH": assets.REPOSITORY / "python"})


def ask_duckdb(sql):
    with duckdb.connect() as database:
        for table in ("ops", "requests", "phases"):
            database.execute(f"CREATE VIEW {table} AS FROM 'fleet/{table}/*.parquet'")
        return database.execute(sql).fetchall()


@pytest.fixture(params=["duckdb", "spark"])
def ask(request):
    if request.param == "duckdb":
        yield ask_duckdb
        return
    pyspark = pytest.importorskip("pyspark.sql", reason="Spark takes 450 MB; `pip install pyspark` to test with it")
    builder = pyspark.SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    with (
        builder.config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", 1)
        .getOrCreate() as spark
    ):

        def ask_spark(sql):
            for table in ("ops", "requests", "phases"):
                spark.read.parquet(str(Path("fleet", table).absolute())).createOrReplaceTempView(table)
            return [tuple(row) for row in spark.sql(sql).collect()]

        yield ask_spark


def test_a_folder_of_ten_captures_gives_the_reports_totals(ask):
    reports = {}
    for number, name in enumerate(CAPTURES):
        label = f"machine-{number}/llama.opscope"
        Path("captures", label).parent.mkdir(parents=True)
        reports[label] = report(shutil.copy(FIXTURES / f"{name}.opscope", Path("captures", label)))
    convert("captures", "-o", "fleet")

    ops = ask("SELECT run_file, name, sum(calls), sum(total_ns) FROM ops GROUP BY 1, 2")
    calls, times = Counter(), Counter()
    for label, result in reports.items():
        for row in result["rows"]:
            if row["kind"] == "op":
                calls[label, row["name"]] += row["calls"]
                times[label, row["name"]] += row["total_ns"]
    # The report rounds each of a name's rows.
    assert {(label, name): count for label, name, count, _ in ops} == pytest.approx(calls, abs=1)
    assert {(label, name): ns for label, name, _, ns in ops} == pytest.approx(times, abs=2)

    for table, columns in (
        ("phases", ("graphs", "tokens", "total_ns")),
        ("requests", ("generated_tokens", "total_ns")),
    ):
        sums = ", ".join(f"coalesce(sum({column}), 0)" for column in columns)
        expected = {
            label: tuple(sum(row[column] or 0 for row in result[table]) for column in columns)
            for label, result in reports.items()
            if result.get(table)
        }
        assert len(expected) >= 4
        assert {row[0]: row[1:] for row in ask(f"SELECT run_file, {sums} FROM {table} GROUP BY 1")} == expected

    identities = ask("SELECT DISTINCT run_file, run_id, run_cpu, run_cores FROM ops")
    summaries = {label: result["summary"] for label, result in reports.items()}
    assert sorted(identities) == [(label, it["run_id"], it["cpu"], it["cores"]) for label, it in summaries.items()]
    assert len({row[1] for row in identities}) == len(CAPTURES)


def test_a_capture_that_has_grown_replaces_its_earlier_rows():
    whole = (FIXTURES / "cuda-server-run.opscope").read_bytes()
    Path("early.opscope").write_bytes(whole[: len(whole) // 2])
    Path("late.opscope").write_bytes(whole)
    assert package.to_parquet("early.opscope", "fleet") == package.to_parquet(package.open("late.opscope"), "fleet")
    assert ask_duckdb("SELECT run_file, count(*) FROM requests GROUP BY 1") == [
        ("late.opscope", len(report("late.opscope")["requests"]))
    ]


def test_a_file_that_cannot_be_read_is_named_and_the_others_are_written():
    Path("broken.opscope").write_bytes(bytes(range(256)))
    logs = sorted((FIXTURES / "import").glob("*.log"))[:2]
    done = convert("broken.opscope", FIXTURES / "cpu-moe.opscope", *logs, "-o", "fleet", check=False)
    assert done.returncode == 2 and "1 of 4 files" in done.stderr and "broken.opscope" in done.stderr
    assert len(list(Path("fleet/phases").iterdir())) == 3
