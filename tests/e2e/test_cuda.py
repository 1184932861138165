"""The CUDA collector without a GPU: on a fake driver with known kernel times, and on captures from a real one."""

import contextlib
import functools
import json
import re

import pytest

from scripts.hosts import compile_host, compile_library
from support import FIXTURES, by_name, execute, host, llama, note_ids, op_counts, opscope, query, record, report

RUNS = 130
# As tests/hosts/fake_cuda_host.c sets them: calls in a run, and nanoseconds of each.
OPS = {"GET_ROWS": (1, 2_000_000), "RMS_NORM+MUL": (3, 20_000), "MUL_MAT": (3, 130_000), "ADD": (3, 10_000)}


@functools.cache
def fake_driver():
    library = compile_library("fake_cuda_driver", ("-Wl,-soname,libcuda.so.1,-Bsymbolic",))
    # Another run of the tests may have it mapped, so it is never written again.
    with contextlib.suppress(FileExistsError):
        (library.parent / "libcuda.so.1").symlink_to(library.name)
    return {"LD_LIBRARY_PATH": library.parent}


def profile(scene, *flags, **variables):
    """Also checks that the device did the same work in the same order as without opscope, and that no graph leaks."""
    command = [compile_host("fake_cuda_host", llama(), ("-rdynamic", "-ldl")), scene, RUNS]
    env = fake_driver() | variables
    assert record(command, "run.opscope", *flags, env=env).stdout == execute(command, env=env).stdout
    return report("run.opscope", "--time")


@pytest.mark.parametrize("scene", ["graphs", "series", "eager"])
@pytest.mark.parametrize("mode", ["sampled", "every"])
def test_ops_get_their_kernels_times(scene, mode):
    result = profile(scene, "--gpu", mode)
    rows = by_name(result["rows"])
    for name, (calls, duration_ns) in OPS.items():
        assert (rows[name]["backend"], rows[name]["calls"]) == ("CUDA0", calls * RUNS)
        # The device is idle until the first launch, so that op's start is read on the host, at the host's speed.
        on_hosts_clock = (scene, name) == ("eager", "GET_ROWS")
        assert rows[name]["median_ns"] == pytest.approx(duration_ns, abs=10_000 if on_hosts_clock else 1000)
        assert ("sampled" in rows[name]["method"]) == (mode == "sampled") == result["summary"]["sampled"]
    assert result["summary"]["lost"] == {} and result["notes"] == []
    (splits,) = result["splits"]
    assert splits["splits"] == RUNS and splits["method"].startswith("device stamps")
    assert mode == "sampled" or "inferred" not in splits["method"]


def test_waiting_for_the_next_graph_of_a_series_is_no_ops_time():
    rows = by_name(profile("series", "--gpu", "every")["rows"])
    # The host sleeps for 5 ms before each capture, and an addition and a norm come first in their graphs.
    assert rows["ADD"]["max_ns"] < 20_000 and rows["RMS_NORM+MUL"]["max_ns"] < 30_000


@pytest.mark.parametrize("fault", ["", "old chip", "cuGraphAddDependencies_v2", "linked graphs"])
def test_stamps_are_linked_where_the_driver_can_and_time_every_op_either_way(fault):
    result = profile("deep", "--gpu", "every", FAKE_CUDA_FAIL=fault)
    rows = by_name(result["rows"])
    for name, (calls, duration_ns) in OPS.items():
        assert rows[name]["calls"] == RUNS * (1 if calls == 1 else 33)
        assert (rows[name]["min_ns"], rows[name]["max_ns"]) == pytest.approx((duration_ns, duration_ns), abs=3)
    assert result["notes"] == []
    # Each unlinked stamp but one delays the graph's end by 400 ns, and the end stamp takes 1000 to follow.
    (shortest,) = query("run.opscope", "SELECT min(duration_ns) AS ns FROM spans WHERE kind = 'split'")
    work_ns = sum(rows[name]["total_ns"] for name in OPS) / RUNS
    assert shortest["ns"] - work_ns == pytest.approx(1000 + (99 * 400 if fault else 0), abs=10)


def test_a_kernel_that_starts_early_and_fills_the_chip_loses_no_time_to_the_op_before_it():
    rows = by_name(profile("graphs", "--gpu", "every", FAKE_CUDA_FAIL="full chip")["rows"])
    for name in ("MUL_MAT", "ADD"):
        assert rows[name]["median_ns"] == pytest.approx(OPS[name][1], abs=3)


def test_the_first_samples_of_a_kind_leave_the_budget_to_later_ones():
    profile("warms-up")
    (sampled,) = query("run.opscope", "SELECT count(*) AS graphs FROM ops WHERE name = 'GET_ROWS'")
    # A graph of 7.3 ms earns 3.7 us, and a sample costs 10. The two eager runs would use up what 160 graphs earn.
    assert sampled["graphs"] > RUNS / 6


def test_a_split_without_stamps_does_not_last_until_a_late_wait():
    profile("pauses")
    rows = query("run.opscope", "SELECT duration_ns FROM spans WHERE kind = 'split'")
    work_ns = sum(calls * duration_ns for calls, duration_ns in OPS.values())
    # Each of the 18 pauses takes 30 ms. A busy machine may stretch a few other waits.
    assert sum(row["duration_ns"] == pytest.approx(work_ns, rel=0.1) for row in rows) > RUNS / 2
    assert sum(row["duration_ns"] > 25_000_000 for row in rows) < 4


def test_a_split_of_one_op_is_timed():
    result = profile("one-op")
    assert op_counts(result) == {"GET_ROWS": RUNS} and result["notes"] == []


@pytest.mark.parametrize("mode", ["sampled", "every"])
def test_an_upload_that_is_queued_before_a_graph_keeps_its_time(mode):
    copy = by_name(profile("uploads", "--gpu", mode)["rows"])["copy_H2D"]
    assert copy["median_ns"] == pytest.approx(8_000_000, rel=0.05)


def test_the_host_goes_on_after_an_exception_within_a_split():
    assert profile("throws", MALLOC_PERTURB_="165")["summary"]["op_count"] == 0


@pytest.mark.parametrize("scene", ["throws-deeper", "throws-elsewhere"])
def test_graphs_after_such_an_exception_are_recorded(scene):
    assert op_counts(profile(scene, MALLOC_PERTURB_="165"))["MUL_MAT"] == 3 * RUNS


def test_graphs_that_share_a_wait_keep_their_own_times():
    rows = by_name(profile("pairs")["rows"])
    for name, calls in {"GET_ROWS": 2, "MUL_MAT": 3 + 33}.items():
        assert rows[name]["total_ns"] == pytest.approx(RUNS * calls * OPS[name][1], rel=0.03)


def test_the_recorders_own_set_up_is_named():
    assert note_ids(profile("graphs", FAKE_CUDA_FAIL="slow compiler")) == {"own-set-up"}


def test_graph_calls_are_counted_and_kernels_described():
    calls = {row["name"].split()[-1]: row["calls"] for row in profile("graphs")["cuda_graphs"]}
    assert calls == {"capture": 4, "instantiate": 1, "update": 4, "launch": RUNS}
    kernels = by_name(report("run.opscope", "--by", "kernel")["rows"])
    facts = [kernels["rms_norm<256>"][key] for key in ("ops", "grid", "block", "registers", "shared_bytes")]
    assert facts == ["RMS_NORM+MUL", "7x2x1", "128x1x1", 40, 256 + 64]
    assert kernels["quantize + mul_mat"]["ops"] == "MUL_MAT"
    assert {"0", "1", "2"} <= set(by_name(report("run.opscope", "--by", "layer")["rows"]))


@pytest.mark.parametrize(
    "scene, failing, note",
    [
        ("streams", "", "gpu-graph-form"),
        ("graphs", "cuGraphAddDependencies", "gpu-graph-form"),
        ("graphs", "cuGraphLaunch", "gpu-graph-form"),
        ("series", "cuGraphLaunch", "gpu-graph-form"),
        ("graphs", "cuModuleLoadData", "cuda-stamps"),
    ],
)
def test_what_cannot_be_timed_runs_untouched_and_is_explained(scene, failing, note):
    result = profile(scene, FAKE_CUDA_FAIL=failing)
    assert note_ids(result) == {note} and op_counts(result) == {}
    work_ns = RUNS * sum(calls * duration_ns for calls, duration_ns in OPS.values())
    assert by_name(result["rows"])["(ops not timed)"]["total_ns"] > 0.95 * work_ns


def test_exact_mode_without_cupti_falls_back_to_stamps():
    result = profile("graphs", "--gpu", "exact", OPSCOPE_CUPTI="/nonexistent")
    assert note_ids(result) == {"no-cupti"} and op_counts(result)["MUL_MAT"] == 3 * RUNS


def test_a_missing_gpu_is_named():
    assert "no-gpu" in note_ids(profile("graphs", FAKE_CUDA_FAIL="cuInit"))
    record(host("direct"), "run.opscope", "--gpu", "every")
    assert note_ids(report()) == {"gpu-unused"}


@pytest.mark.parametrize(("fault", "notes"), [("old driver", {"old-driver"}), ("stub driver", {"no-gpu"}), ("", set())])
def test_a_driver_that_the_runtime_refuses_is_named(fault, notes):
    runtime = str(fake_driver()["LD_LIBRARY_PATH"] / "libcuda.so.1")
    command = [compile_host("fake_cuda_host", llama(), ("-rdynamic", "-DLINKS_RUNTIME", runtime)), "eager", 2]
    record(command, env=fake_driver() | {"FAKE_CUDA_FAIL": fault})
    assert note_ids(report()) == notes


def expectations(name):
    return json.loads((FIXTURES / "cuda.json").read_text())[name]


@pytest.mark.parametrize("mode", ["sampled", "every", "exact"])
def test_real_captures_count_as_the_eval_callback_did(mode):
    result = report(FIXTURES / f"cuda-{mode}.opscope")
    assert op_counts(result) == expectations("dense")["ops"] and result["summary"]["lost"] == {}


@pytest.mark.parametrize("mode", ["sampled", "every"])
def test_real_stamps_agree_with_cupti(mode):
    def decode_rows(name):
        return by_name(report(FIXTURES / f"cuda-{name}.opscope", "--phase", "decode", "--backend", "CUDA")["rows"])

    stamped, traced = decode_rows(mode), decode_rows("exact")
    for name in ("MUL_MAT", "MUL_MAT+ADD", "MUL_MAT+MUL_MAT+SWIGLU", "RMS_NORM+MUL", "FLASH_ATTN_EXT"):
        assert stamped[name]["median_ns"] == pytest.approx(traced[name]["median_ns"], rel=0.1)


@pytest.mark.parametrize("phase", ["prefill", "decode"])
@pytest.mark.parametrize("mode", ["sampled", "every"])
def test_each_large_op_of_a_warm_context_is_within_6_percent_of_cuptis_time(mode, phase):
    def op_times_ns(name):
        result = report(FIXTURES / f"cuda-warm-{name}.opscope", "--phase", phase, "--backend", "CUDA", "--context", 2)
        return {row["name"]: row["self_ns"] for row in result["rows"] if row["kind"] == "op"}

    stamped, traced = op_times_ns(mode), op_times_ns("exact")
    large = {name: ns for name, ns in traced.items() if ns > 0.02 * sum(traced.values())}
    assert "RMS_NORM+MUL" in large
    assert {name: stamped[name] for name in large} == pytest.approx(large, rel=0.06)


def test_real_attention_in_a_long_context_keeps_its_time():
    stamped, traced = (
        by_name(report(FIXTURES / f"cuda-deep-{mode}.opscope", "--phase", "decode", "--backend", "CUDA")["rows"])
        for mode in ("sampled", "exact")
    )
    # The stamp that starts early lengthens attention by about a microsecond. A stamp that is shut out moves four.
    for name in ("SET_ROWS", "FLASH_ATTN_EXT"):
        assert stamped[name]["median_ns"] == pytest.approx(traced[name]["median_ns"], abs=1500)


@pytest.mark.parametrize("name", ["cuda-sampled", "cuda-series-sampled"])
def test_no_real_op_ends_before_it_was_launched(name):
    assert query(FIXTURES / f"{name}.opscope", "SELECT * FROM ops WHERE duration_ns = 0 AND backend = 'CUDA0'") == []


def test_a_median_is_that_of_all_calls_not_of_the_samples():
    sampled, traced = (
        by_name(report(FIXTURES / f"cuda-{mode}.opscope", "--backend", "CUDA")["rows"]) for mode in ("sampled", "exact")
    )
    assert sampled["MUL_MAT"]["median_ns"] == pytest.approx(traced["MUL_MAT"]["median_ns"], rel=0.1)


def test_a_traced_device_is_busy_only_in_its_kernels():
    result = report(FIXTURES / "cuda-exact.opscope", "--time", "--by", "kernel", "--phase", "prefill")
    kernels_ns = sum(row["total_ns"] for row in result["rows"] if row["kind"] == "kernel")
    (parts,), (phase,) = result["token_time"], result["phases"]
    assert parts["device_busy_ns"] * phase["tokens"] == pytest.approx(kernels_ns, rel=0.01)


def test_a_narrow_table_of_kernels_says_what_it_leaves_out():
    text = opscope("report", FIXTURES / "cuda-exact.opscope", "--by", "kernel", env={"COLUMNS": 100}).stdout
    assert re.search(r"--format md also shows: [^.]*grid", text)


def test_real_kernels_belong_to_the_ops_that_their_names_suggest():
    rows = [row for row in report(FIXTURES / "cuda-exact.opscope", "--by", "kernel")["rows"] if row["kind"] == "kernel"]
    for word, op in {"mul_mat": "MUL_MAT", "rms_norm": "RMS_NORM", "flash_attn": "FLASH_ATTN", "rope": "ROPE"}.items():
        owners = [owner for row in rows if row["name"].startswith(word) for owner in row["ops"].split()]
        assert owners and all(owner.startswith(op) for owner in owners)


def test_real_offloading_has_the_splits_and_bytes_that_the_runtime_saw():
    result = report(FIXTURES / "cuda-cpu-moe.opscope", "--time", "--phase", "load,prefill,decode")
    copied = {
        way: sum(row["bytes"] for row in result["rows"] if row["name"] == f"copy_{way}") for way in ("H2D", "D2H")
    }
    assert copied | {"splits": sum(row["splits"] for row in result["splits"])} == expectations("cpu-moe")["counted"]
    assert any(row["phase"] == "prefill" and row["tensor"].endswith("_exps.weight") for row in result["copies"])
    assert any(row["phase"] == "decode" and row["name"] == "MUL_MAT_ID" for row in result["cpu_ops"])
    for row in result["token_time"]:
        parts = [row[f"{part}_ns"] for part in ("device_busy", "launch_gaps", "copies", "cpu_splits", "host")]
        assert min(parts) >= 0 and sum(parts) == pytest.approx(row["wall_ns"], abs=5)


@pytest.mark.parametrize("mode", ["sampled", "every", "exact"])
def test_a_real_series_of_graphs_counts_as_the_eval_callback_did(mode):
    result = report(FIXTURES / f"cuda-series-{mode}.opscope", "--time")
    expected = json.loads((FIXTURES / "cuda-series.json").read_text())["ops"]
    assert op_counts(result) == expected and result["summary"]["lost"] == {}
    assert by_name(result["cuda_graphs"])["CUDA graph launch"]["calls"] > result["summary"]["graph_count"]


@pytest.mark.parametrize("mode", ["sampled", "every"])
def test_real_stamps_agree_with_cupti_where_kernels_start_early(mode):
    traced = report(FIXTURES / "cuda-series-exact.opscope", "--backend", "CUDA")
    stamped = by_name(report(FIXTURES / f"cuda-series-{mode}.opscope", "--backend", "CUDA")["rows"])
    assert note_ids(traced) == {"early-kernels"}
    for name in ("MUL_MAT+ADD", "MUL_MAT+MUL_MAT+SWIGLU", "RMS_NORM+MUL"):
        assert stamped[name]["median_ns"] == pytest.approx(by_name(traced["rows"])[name]["median_ns"], rel=0.15)


def test_only_the_experts_that_were_uploaded_count_as_read():
    capture = FIXTURES / "cuda-cpu-moe.opscope"
    copies = [
        row for row in report(capture, "--time", "--phase", "prefill")["copies"] if "ffn_up_exps" in row["tensor"]
    ]
    rows = report(capture, "--by", "weight", "--phase", "prefill", "--backend", "CUDA")["rows"]
    row = next(row for row in rows if "ffn_up_exps" in row["name"])
    # Each call also reads 32 tokens of 256 values, and writes 512 for each of their 2 experts.
    activations = row["calls"] * 32 * 4 * (256 + 2 * 512)
    assert row["bytes"] - activations == pytest.approx(sum(copy["bytes"] for copy in copies), rel=0.01)


def test_ollamas_splits_on_the_cpu_and_the_gpu_make_one_graph_for_each_token():
    """Ollama counted 40 and 60 generated tokens. Each prompt's graph gives the first. The model has 16 layers."""
    result = report(FIXTURES / "ollama-cuda.opscope")
    assert {phase["name"]: phase["graphs"] for phase in result["phases"] if phase["graphs"]} == {
        "prefill": 2,
        "decode": 98,
    }
    assert op_counts(result)["FLASH_ATTN_EXT"] == 100 * 16
