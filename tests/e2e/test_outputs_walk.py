"""Gives every option of every command the name of a model, an input and other people's files, and finds them intact."""

import contextlib
import multiprocessing
import os
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from command_table import (
    FIRST_LINES,
    LINES,
    MODEL,
    Bench,
    assert_none,
    bench_fixture,  # noqa: F401
    commands,
    options,
    value_options,
)
from stand_ins import write_png

# Each is what another tool, or a person, would keep under that extension.
FOREIGN = {
    "mine.txt": "Notes on the last run\n",
    "mine.json": '{"traceEvents": [{"name": "mine", "ph": "X", "ts": 0, "dur": 1, "pid": 1, "tid": 1}]}\n',
    "mine.csv": "name,calls\nmine,1\n",
    "mine.html": "<!doctype html>\n<html><head><title>opscope, as I use it</title></head></html>\n",
    "mine.toml": 'description = "Written by hand"\n',
    "mine.xml": '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites><testsuite name="mine"/></testsuites>\n',
    "mine.opscope": "not a capture\n",
}
# The names that opscope would give its own files in a folder.
IN_FOLDER = ["notes.txt", "run-1-output.log", "b1.opscope", "data/r.txt", "programs/program.cl", "manifest.part"]
NEW = "new.txt"
WORKERS = 2
PATH_VALUES = ("FILE", "FOLDER", "PATH", "DIR")

# The outputs that the walk must find by itself. It holds any other that it finds to the same rules.
KNOWN_OUTPUTS = {
    "run": {"--output", "--profile-output", "--html-viewer"},
    "run --dump": {"--dump-to"},
    "run --capture-kernels": {"--bundle"},
    "attach": {"--output", "--html-viewer"},
    "top": {"--output"},
    "report": {"--html-viewer", "--chrome-trace", "--export-ops"},
    "diff --run": {"--keep"},
    "view": {"--output"},
    "export": {"--output"},
    "gate": {"--json", "--junit", "--keep"},
    "gate LOG": {"--json", "--junit"},
    "gate --prefix": {"--fetch"},
    "tune": {"--output", "--keep"},
    "tune --prefix": {"--fetch"},
    "compare": {"--output"},
    "replay": {"--output"},
}
# To change the manifest is what this option is for.
MAY_CHANGE = {("replay", "--annotate"): {"bundle/manifest.json"}}
# These say where the program runs, what it writes, and what that should hold.
OF_THE_PROGRAM = {"--directory", "--check", "--reference"}


def add_foreign_files(bench):
    for name, text in (FOREIGN | {f"mine/{name}": "mine\n" for name in IN_FOLDER}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    write_png("mine.png", np.zeros((8, 8, 3), np.uint8))
    np.save("mine.npy", np.zeros(16, np.float32))
    with contextlib.closing(sqlite3.connect("mine.sqlite")) as database:
        database.execute("CREATE TABLE ops (name)")
    names = [*FOREIGN, "mine.png", "mine.npy", "mine.sqlite"]
    for name in [*names, MODEL, NEW, "preset.toml", "timed"]:
        Path("device", name).write_text("1 2 3\n")
    bench.keep()
    return names


def try_new_name(bench, line, option):
    """What the command makes of a name that is free: `file`, `folder`, `missing` if it wants to read it, or None."""
    done = bench.run(line.given(option.name, NEW))
    found = "file" if Path(NEW).is_file() else "folder" if Path(NEW).is_dir() else None
    bench.restore()
    return found or ("missing" if done.returncode != 0 and NEW in done.stderr else None)


def harm_of(bench, line, option):
    bench.run(line)
    harmed = sorted(set(bench.harmed()) - MAY_CHANGE.get((line.command, option.name), set()))
    bench.restore()
    return [f"{line}: changed {', '.join(harmed)}"] if harmed else []


def faults_of_aiming(bench, line, option, target, made):
    aimed = line.given(option.name, target)
    is_protected = target in line.inputs or target.endswith(".gguf")
    lines = [aimed, aimed.given("--force")] if is_protected and made in ("file", "folder") else [aimed]
    # The user does not name a fetched file's place on this side, so it may give way rather than be refused.
    if made != "file" or option.name == "--fetch" or target == "mine":
        return [fault for each in lines for fault in harm_of(bench, each, option)]
    said, unsaid = ([target], "--force") if is_protected else ([target, "--force"], None)
    return [fault for each in lines for fault in bench.faults_of_refusal(each, *said, unsaid=unsaid)]


def test_every_command_has_a_line():
    assert set(commands()) == set(FIRST_LINES), "add the command to LINES in command_table.py"


def test_the_help_is_understood():
    found = {option.name: option for option in options("run")}
    assert found["--output"].spellings == ("-o", "--output", "--trace") and found["--output"].value == "FILE"
    assert found["--quiet"].value == "" and found["--dump-format"].choices == ["tensor", "npy"]


def walk(bench, name, worker):
    line = LINES[name]
    foreign = add_foreign_files(bench)
    bench.succeed(line)
    assert not bench.harmed()
    bench.restore()
    is_first = line is FIRST_LINES[line.command]
    faults, outputs = [], set()
    for option in value_options(line.command)[worker::WORKERS]:
        if not is_first and option.value not in PATH_VALUES:
            continue
        made = try_new_name(bench, line, option)
        if made in ("file", "folder"):
            outputs.add(option.name)
        if option.name in outputs or (is_first and option.value in PATH_VALUES):
            # The first line has tried its own outputs on every foreign file, and a fetched file has no form of its own.
            is_tried = not is_first and option.name in {"--fetch", *KNOWN_OUTPUTS.get(line.command, ())}
            targets = [*line.inputs, MODEL, *(foreign[:1] if is_tried else foreign), "mine"]
        else:
            targets = [*line.inputs[:2], MODEL, "mine.json", "mine"] if is_first else []
        for target in dict.fromkeys(targets):
            faults += faults_of_aiming(bench, line, option, target, made)
    return faults, outputs


def walk_in_own_folder(folder, name, worker):
    os.mkdir(f"{folder}/{worker}")
    os.chdir(f"{folder}/{worker}")
    os.environ["OPSCOPE_ROOFS"] = os.path.abspath("roofs")
    with contextlib.closing(Bench()) as bench:
        return walk(bench, name, worker)


@pytest.mark.parametrize("name", LINES)
def test_no_option_harms_a_file(bench, tmp_path, name):
    """`bench` has compiled the hosts, so the workers do not both try to."""
    line = LINES[name]
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        shares = pool.starmap(walk_in_own_folder, [(tmp_path, name, worker) for worker in range(WORKERS)])
    faults = [fault for found, _ in shares for fault in found]
    outputs = {output for _, found in shares for output in found}
    assert outputs >= KNOWN_OUTPUTS.get(name, set()), "the walk no longer reaches a write"
    # A folder of --keep is never replaced.
    if outputs - {"--keep"} and "--force" not in [option.name for option in options(line.command)]:
        faults.append(f"{line.command} writes files, and has no --force")
    # What was lost comes first.
    assert_none(sorted(faults, key=lambda fault: "changed" not in fault))


@pytest.mark.parametrize("command", FIRST_LINES)
def test_some_line_makes_use_of_every_option_that_names_a_file(bench, command):
    """Or else an output that works only beside another option would pass the walk without ever being written."""
    add_foreign_files(bench)
    lines = [line for line in LINES.values() if line.command == command]
    unused = [
        option.name
        for option in value_options(command)
        if option.value in PATH_VALUES and option.name not in OF_THE_PROGRAM
        if not any(try_new_name(bench, line, option) for line in lines)
    ]
    assert not unused, "add a row to LINES in command_table.py with which these are read or written"
