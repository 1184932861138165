"""Samples of call stacks: what they are attributed to, what shows them, and that they leave the program alone."""

import json
import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from pages import make_page
from stand_ins import wait_until
from test_attach_container import needs_namespaces
from test_cuda import fake_driver
from test_view_ops import frames_by_depth

from bench.metrics import sampler_of
from scripts.hosts import SOURCES, compile_host, compile_program
from support import (
    OPSCOPE,
    by_name,
    driver,
    execute,
    llama,
    note_ids,
    opscope,
    query,
    record,
    report,
    split_chunks,
    start_recording,
    unpack,
)

needs_sampling = pytest.mark.skipif(
    execute([compile_program("perf_events"), "probe"], check=False).returncode != 0,
    reason="this machine forbids perf_event_open",
)
pytestmark = needs_sampling

FUNCTIONS = {"exported_kernel": "MAP_CUSTOM1", "hidden_kernel": "MAP_CUSTOM2", "choose_next_token": "(between graphs)"}


def busy(threads=1, graphs=150, flags=("-g",)):
    return [compile_host("busy_functions", llama("newest"), ("-rdynamic", *flags)), threads, graphs]


def functions(capture="run.opscope", *flags):
    rows = report(capture, "--by", "function", *flags)["rows"]
    return {row["name"]: row for row in reversed(rows)}


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """A capture with dense samples, and what its program says that it spent."""
    capture = tmp_path_factory.mktemp("stacks") / "busy.opscope"
    return capture, json.loads(record(busy(), capture, "--stacks").stdout)


def test_functions_get_the_shares_that_the_program_measured_and_their_ops(sampled):
    capture, spent = sampled
    rows = functions(capture)
    samples = sum(rows[name]["samples"] for name in FUNCTIONS)
    assert samples > 200
    for name, place in FUNCTIONS.items():
        share = rows[name]["cpu_ns"] / sum(rows[other]["cpu_ns"] for other in FUNCTIONS)
        assert share == pytest.approx(
            spent[name] / sum(spent[other] for other in FUNCTIONS), abs=4 * 0.5 / samples**0.5
        )
        assert (rows[name]["place"], rows[name]["module"]) == (place, "busy_functions")
    assert sum(row["share"] for row in rows.values()) == pytest.approx(1, abs=0.01)
    assert functions(capture, "--name", "MAP_CUSTOM2").keys() & FUNCTIONS.keys() == {"hidden_kernel"}


def test_a_function_names_its_hottest_line(sampled):
    lines = (SOURCES / "busy_functions.c").read_text().splitlines()
    for name in FUNCTIONS:
        number = next(number for number, line in enumerate(lines, 1) if f"void {name}(" in line)
        assert functions(sampled[0])[name]["source"] == f"busy_functions.c:{number}"


def test_the_hosts_calls_form_a_tree_and_counters_belong_to_ops(sampled):
    capture, spent = sampled
    result = report(capture, "--functions")
    calls = [(row["depth"], row["name"]) for row in result["host_calls"] if "asleep" not in row["name"]]
    assert calls[0] == (0, "(between graphs)")
    assert calls[-2:] == [(len(calls) - 2, "prepare_next_graph"), (len(calls) - 1, "choose_next_token")]
    assert (
        by_name([row for row in result["functions"] if row["op"] == "MAP_CUSTOM1"])["exported_kernel"]["op_share"] > 0.9
    )
    counted = max(result["op_counters"], key=lambda row: row["page_faults"])
    assert counted["name"] == "MAP_CUSTOM2" and 0.7 * spent["pages"] < counted["page_faults"] < 1.05 * spent["pages"]
    has_counters = execute([compile_program("perf_events"), "probe-hardware"], check=False).returncode == 0
    assert any(row["cycles"] for row in result["op_counters"]) == has_counters


def test_sql_and_the_flame_graph_have_the_same_samples(sampled):
    capture, _ = sampled
    sql = "SELECT function, ops.name AS op, sum(count) AS ns, max(stack) AS stack FROM samples"
    sql += " LEFT JOIN ops ON ops.id = op"
    rows = query(capture, f"{sql} WHERE counted = 'cpu_ns' GROUP BY 1, 2 ORDER BY ns")
    of_function = Counter()
    for row in rows:
        of_function[row["function"]] += row["ns"]
    assert {name: of_function[name] for name in FUNCTIONS} == {
        name: functions(capture)[name]["cpu_ns"] for name in FUNCTIONS
    }
    assert rows[-1]["op"] == "MAP_CUSTOM1" and re.search(
        r"main;.*ggml_graph_compute.*;first_op;exported_kernel$", rows[-1]["stack"]
    )
    stacks = report(shutil.copy(capture, "copy.opscope"), "--flame")["flame"]
    assert re.fullmatch(r"compute;MAP_CUSTOM1;(\w+;)?first_op;exported_kernel", stacks[0]["stack"])
    assert sum(row["share"] for row in stacks) == pytest.approx(1)


def test_the_page_has_functions_below_an_op_and_in_its_card(sampled, open_tab):
    page = make_page(sampled[0])
    tab = open_tab(page, "view=flame&below=functions")
    assert "exported_kernel" in [name for row in frames_by_depth(tab) for name, _ in row]
    tab.click('[data-focus="below weights"]')
    assert "exported_kernel" not in [name for row in frames_by_depth(tab) for name, _ in row]
    assert open_tab(page, "op=MAP_CUSTOM1").rows("op_functions")[0]["name"] == "exported_kernel"


def test_pieces_and_dropped_segments_keep_the_names():
    record(busy(), "run.opscope", "--stacks", env={"OPSCOPE_SEGMENT_MS": 200})
    whole = functions()
    cut = opscope("report", "run.opscope", "--by", "function", "--format", "json", env={"OPSCOPE_PIECE_KB": 16}).stdout
    for name in FUNCTIONS:
        assert by_name(json.loads(cut)["rows"])[name]["samples"] == pytest.approx(whole[name]["samples"], rel=0.05)
    record(busy(), "last.opscope", "--stacks", "--keep-last", "500ms")
    assert "trimmed" in note_ids(report("last.opscope")) and functions("last.opscope").keys() >= FUNCTIONS.keys()


def test_a_stripped_program_gets_exported_names_and_its_module():
    record(busy(graphs=60, flags=("-s",)), "run.opscope", "--stacks")
    rows = functions()
    assert rows["exported_kernel"]["source"] is None and "hidden_kernel" not in rows
    assert rows["(in busy_functions)"]["place"].startswith("MAP_CUSTOM2")


def test_workers_are_sampled_on_request_and_by_default_only_the_leader():
    threads = "SELECT count(DISTINCT thread) AS threads, count(*) AS samples FROM samples WHERE counted = 'cpu_ns'"
    for name, flags in {"dense": ["--stacks"], "sparse": [], "none": ["--no-stacks"]}.items():
        record(busy(2, 120), name, *flags)
    (dense,), (sparse,), (none,) = (query(name, threads) for name in ("dense", "sparse", "none"))
    assert (dense["threads"], sparse["threads"], none["threads"]) == (2, 1, 0) and dense["samples"] > 5 * sparse[
        "samples"
    ]
    assert functions("dense")["exported_kernel"]["place"].startswith("MAP_CUSTOM1")
    assert "opscope run --stacks" in opscope("report", "none", "--by", "function").stdout


def test_the_matrix_vector_kernel_falls_in_decode_and_the_matrix_matrix_one_in_prefill():
    record(driver("135M", "threads=1", build="newest"), "run.opscope", "--stacks", stdin="p 128\nd 60\n")
    weights = report()["weights"]
    if {row["repacked"] for row in weights} == {"no"}:
        pytest.skip("ggml repacks no weights for this processor")
    assert {row["repacked"] for row in weights} == {"yes"}
    for phase, wanted, unwanted in (("decode", "gemv", "gemm"), ("prefill", "gemm", "gemv")):
        kernels = [
            row for row in functions("run.opscope", "--phase", phase).values() if row["kernel_family"] == "repacked"
        ]
        shares = {kind: sum(row["share"] for row in kernels if kind in row["name"]) for kind in (wanted, unwanted)}
        assert (
            shares[wanted] > 0.2
            and shares[unwanted] < 0.03
            and max(kernels, key=lambda row: row["share"])["place"].startswith("MUL_MAT")
        )


def test_idle_gpu_names_the_function_that_keeps_it_waiting():
    command = [compile_host("fake_cuda_host", llama(), ("-rdynamic", "-ldl")), "thinks", 80]
    record(command, "run.opscope", "--stacks", env=fake_driver())
    (finding,) = (finding for finding in report()["findings"] if finding["id"] == "idle-gpu")
    assert (
        re.search(r"between graphs, think_between_graphs takes \d+%", finding["text"])
        and "--functions" in finding["advice"]
    )


@pytest.mark.parametrize("refusal", ["errno", "kill"])
def test_where_sampling_is_forbidden_the_run_is_whole_without_it(refusal):
    filtered = [compile_program("perf_events"), refusal, OPSCOPE, "run", "-q"]
    for name, flags in {"asked": ["--stacks"], "unasked": []}.items():
        assert execute([*filtered, "-o", name, *flags, "--", *busy(graphs=30)]).stderr == ""
        summary = report(name)["summary"]
        assert summary["graph_count"] == 30 and summary["complete"] and functions(name) == {}
    assert report("unasked")["notes"] == [] and not list(Path().glob("core*"))
    if refusal == "errno":
        (note,) = report("asked")["notes"]
        assert note["id"] == "stacks-refused" and "kernel.perf_event_paranoid" in note["text"]
        assert "perf_event_paranoid" in execute([*filtered[:3], "doctor"]).stdout
        assert "Call stacks can be sampled" in opscope("doctor").stdout


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_sampler_that_dies_or_stalls_costs_only_its_samples(number):
    with start_recording(busy(graphs=80)) as launcher:
        wait_until(lambda: sampler_of(launcher.pid))
        sampler = sampler_of(launcher.pid)
        os.kill(sampler, number)
        launcher.communicate()
    summary = report()["summary"]
    assert launcher.returncode == 0 and summary["graph_count"] == 80 and summary["complete"]
    assert not Path(f"/proc/{sampler}").exists()


def test_a_capture_holds_no_folder_of_a_module_or_a_source(sampled):
    stored = b"".join(map(unpack, split_chunks(sampled[0].read_bytes())))
    assert b"busy_functions.c:" in stored and str(SOURCES).encode() not in stored and b"/libc" not in stored


@needs_namespaces
def test_a_program_in_a_container_of_its_own_is_sampled_too():
    record(["bwrap", "--unshare-pid", "--dev-bind", "/", "/", *busy(graphs=60)], "run.opscope", "--stacks")
    assert functions()["choose_next_token"]["place"] == "(between graphs)"


@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
def test_perf_scripts_output_has_the_shares_of_perfs_own_report():
    execute(
        [
            "perf",
            "record",
            "-o",
            "perf.data",
            "-q",
            "-N",
            "-e",
            "cpu-clock",
            "-F",
            499,
            "--call-graph",
            "dwarf",
            "--",
            *busy(graphs=30),
        ]
    )
    listing = execute(
        ["perf", "report", "-i", "perf.data", "--stdio", "--no-children", "-g", "none", "--no-inline", "--sort", "sym"]
    ).stdout
    expected = {name: float(share) / 100 for share, name in re.findall(r"([\d.]+)%\s+\[\.\] (\w+)", listing)}
    for flags in (["--no-inline"], ["--hide-call-graph"]):
        Path("script.txt").write_text(execute(["perf", "script", "-i", "perf.data", *flags]).stdout)
        rows = functions("script.txt")
        assert {name: rows[name]["share"] for name in FUNCTIONS} == pytest.approx(
            {name: expected[name] for name in FUNCTIONS}, abs=1e-4
        )
        assert rows["exported_kernel"]["self_ns"] > 0 and ("prepare_next_graph" in rows) == (flags == ["--no-inline"])
    Path("script.txt").write_text(
        execute(["perf", "script", "-i", "perf.data", "-G", "-F", "comm,tid,time,ip,sym,dso"]).stdout
    )
    assert functions("script.txt")["hidden_kernel"]["share"] == pytest.approx(expected["hidden_kernel"], abs=1e-4)
    assert "perf script -i" in opscope("report", "perf.data", check=False).stderr


def test_a_wait_at_a_barrier_is_not_put_down_to_the_recorders_hook():
    record(busy(2, 60), "run.opscope", "--stacks")
    stacks = {row["stack"]: row["share"] for row in report("run.opscope", "--flame")["flame"]}
    assert sum(share for stack, share in stacks.items() if "opscope" in stack) < 0.02
    assert any("MAP_CUSTOM2" in stack and re.search("omp|barrier", stack.rpartition(";")[2]) for stack in stacks)
