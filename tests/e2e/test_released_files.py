"""What the first release wrote still opens whole. See tests/fixtures/README.md."""

import json
import shutil
import sqlite3
from collections import Counter
from pathlib import Path

import pytest
from stand_ins import as_json

from support import FIXTURES, opscope, query


@pytest.fixture(autouse=True)
def released_files(in_empty_directory):
    shutil.copytree(FIXTURES / "version-1", ".", dirs_exist_ok=True)


def test_a_preset_runs_its_command_and_keeps_its_gate():
    opscope("run", "-q", "--preset", "tuned.toml")
    assert Path("answer.txt").read_text() == 'a $HOME "cat"\n'
    assert as_json("gate", "tuned.toml", "-n", 1)["summary"]["verdict"] == "pass"
    # Without its variable the stand-in takes 2 s, and with another prompt it gives another answer.
    for command in (["env", "FAST=0", "./engine", "-p", 'a $HOME "cat"'], ["./engine", "-p", "a dog"]):
        assert opscope("gate", "tuned.toml", "-n", 3, "--", *command, check=False).returncode == 1


def test_every_row_of_a_database_is_read():
    database = sqlite3.connect("cpu-moe.sqlite")
    tables = [name for (name,) in database.execute("select name from sqlite_master where type in ('table', 'view')")]
    assert "ops" in tables
    for table in tables:
        (count,) = database.execute(f"select count(*) from {table}").fetchone()
        assert query("cpu-moe.sqlite", f"select count(*) as n from {table}") == [{"n": count}], table


def test_a_database_has_the_ops_that_ggml_counted():
    fused = [row["name"].split("+") for row in query("cpu-moe.sqlite", "select name from ops")]
    assert Counter(op for ops in fused for op in ops) == json.loads((FIXTURES / "cpu.json").read_text())["ops"]
