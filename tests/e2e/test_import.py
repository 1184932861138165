"""Other tools' files. Expected values are worked out from the numbers in tests/fixtures/import, which are synthetic."""

import json
from pathlib import Path

import pytest

from scripts import assets
from support import FIXTURES, by_name, execute, llama, note_ids, opscope, report

IMPORTS = FIXTURES / "import"


def times(rows):
    return {row["name"]: (row["calls"], row["total_ns"]) for row in rows}


def phases(result):
    return {row["name"]: row["total_ns"] for row in result["phases"]}


def finding_ids(result):
    return [finding["id"] for finding in result["findings"]]


@pytest.mark.parametrize(
    "name, expected",
    [
        (
            "vulkan.log",
            {
                "ADD": (8, 30_000),
                "CONV_2D": (1, 40_000),
                "FLASH_ATTN_EXT": (2, 100_500),
                "MULTI_ADD": (1, 3_000),
                "MUL_MAT": (2, 1_200_000_000),
                "MUL_MAT_ID+MUL": (1, 0),
                "RMS_NORM+MUL+ROPE+SET_ROWS": (3, 4_500),
                "MUL_MAT+CONV_2D+SILU": (1, 7_000),
            },
        ),
        ("vulkan-2024.log", {"MUL_MAT": (6, 101_000), "SILU": (1, 3_000)}),
        ("opencl.csv", {"MUL_MAT": (2, 255_000), "RMS_NORM+MUL": (1, 6_125), "SET_ROWS": (1, 1_003_000)}),
        ("opencl-five-times.csv", {"ADD": (1, 125_000)}),
        ("adreno.log", {"CONV_2D": (None, 1_000_500_000), "MUL_MAT": (1, 20_500_000), "ADD": (None, 3_125_000)}),
        (
            "hexagon.log",
            {
                "MUL_MAT": (2, 110_000),
                "MUL_MAT_ID": (1, 20_000),
                "ADD": (1, 3_000),
                "SILU": (1, 4_000),
                "RMS_NORM+MUL": (1, 5_000),
            },
        ),
        ("profiler.txt", {"MUL_MAT": (1200, 120_500_000), "copy_H2D": (200, 14_100_000)}),
        ("profiler-console.log", {"MUL_MAT_ID": (600, 80_200_000), "copy_H2D": (200, 14_100_000)}),
    ],
)
def test_totals_become_rows_and_get_no_timeline(name, expected):
    result = report(IMPORTS / name)
    assert times(result["rows"]) == expected
    summary = result["summary"]
    assert summary["complete"] and summary["lost"] == {}
    assert summary["wall_ns"] is None and summary["graph_ns"] is None
    assert summary["op_ns"] == sum(ns for op, (_, ns) in expected.items() if not op.startswith("copy"))
    assert "no timeline" in opscope("export", IMPORTS / name, "--to", "chrome", check=False).stderr
    assert not list(Path().iterdir())


def test_shapes_give_costs_and_missing_types_give_no_bytes():
    rows = by_name(report(IMPORTS / "vulkan.log")["rows"])
    assert rows["MUL_MAT"]["flops"] == 2 * (2 * 512 * 16 * 256)
    assert rows["MUL_MAT"]["bytes"] == 2 * (512 * 256 // 32 * 18 + 4 * 16 * 256 + 4 * 16 * 512)
    assert rows["CONV_2D"]["flops"] == 2 * 32 * 27 * 100
    assert rows["FLASH_ATTN_EXT"]["flops"] == 2 * (2 * 2 * 8 * 256 * (64 + 64))
    assert rows["FLASH_ATTN_EXT"]["bytes"] is None and rows["ADD"]["flops"] is None
    assert by_name(report(IMPORTS / "hexagon.log")["rows"])["MUL_MAT_ID"]["flops"] == 2 * 64 * 32 * 2


def test_tensors_kernels_and_extremes_are_kept_where_a_file_has_them():
    assert set(by_name(report(IMPORTS / "opencl.csv", "--by", "layer")["rows"])) == {"0", "1"}
    assert report(IMPORTS / "opencl-five-times.csv", "--by", "tensor")["rows"][0]["name"] == "a,b (view)"
    assert report(IMPORTS / "hexagon.log", "--by", "kernel")["rows"][0]["name"] == "MUL_MAT hmx-tiled"
    row = report(IMPORTS / "profiler.txt")["rows"][0]
    assert (row["backend"], row["min_ns"], row["median_ns"], row["max_ns"]) == ("CUDA0", 20_000, None, 300_250)


@pytest.mark.parametrize(
    "name, wall_ms, expected_ms",
    [
        ("llama.log", 1012.5, {"load": 500.25, "sampling": 10, "prompt eval": 200, "eval": 800.5, "unaccounted": 2}),
        ("server.log", 550.5, {"prompt eval": 150.5, "eval": 400}),
        ("whisper.log", 700, {"load": 50, "mel": 5.25, "encode": 600, "decode": 40}),
        (
            "diffusion.log",
            10_900,
            {"loading tensors": 3000, "get_learned_condition": 250, "sampling": 9050, "decode_first_stage": 1500},
        ),
        ("bench.md", None, {"pp512": 2000, "pp32+tg8 @ d100": 3200}),
        ("bench.csv", None, {"pp512": 2000, "tg128 @ d4096": 4000}),
        ("bench.jsonl", None, {"pp512": 2000, "tg128": 4000}),
    ],
)
def test_a_logs_stages_are_its_phases_and_count_once(name, wall_ms, expected_ms):
    result = report(IMPORTS / name)
    assert phases(result) == {stage: ms * 1e6 for stage, ms in expected_ms.items()}
    assert result["summary"]["wall_ns"] == (wall_ms and wall_ms * 1e6) and result["summary"]["complete"]
    assert result["summary"]["op_ns"] is None


def test_a_fallback_and_slowing_steps_are_findings_but_a_models_words_are_not():
    result = report(IMPORTS / "diffusion.log")
    assert finding_ids(result) == ["backend-fallback", "slowing-down"]
    assert result["findings"][0]["cost_ns"] == 1_500_000_000 and "Line 10" in result["findings"][0]["text"]
    # The bar shows the mean so far: 2, 2.5 and 3 s are steps of 2, 3 and 4 s.
    assert "from 2.00 s to 4.00 s" in result["findings"][1]["text"]
    assert by_name(result["stages"])["computing vae decode graph"]["parent"] == "latent 1 decoded"
    assert finding_ids(report(IMPORTS / "llama.log")) == []
    Path("log").write_text("warning: no usable GPU found, --gpu-layers option will be ignored\n")
    assert finding_ids(report("log")) == ["backend-fallback"]
    assert by_name(result["phases"])["sampling"]["share"] == pytest.approx(9.05 / 10.9)


@pytest.mark.parametrize(
    "name, lines",
    [
        ("llama.log", 2),
        ("llama.log", 8),
        ("server.log", 6),
        ("whisper.log", 5),
        ("diffusion.log", 6),
        ("bench.md", 2),
        ("bench.csv", 1),
    ],
)
def test_an_unfinished_run_is_a_finding(name, lines):
    Path("log").write_bytes(b"\n".join((IMPORTS / name).read_bytes().split(b"\n")[:lines]) + b"\n")
    result = report("log")
    assert not result["summary"]["complete"] and finding_ids(result) == ["unfinished-run"]


def test_one_log_may_hold_several_kinds():
    text = "".join((IMPORTS / name).read_text() for name in ("vulkan-2024.log", "hexagon.log", "bench.md"))
    result = json.loads(opscope("report", "-", "--format", "json", stdin=text).stdout)
    assert result["summary"]["source"] == "vulkan-perf+hexagon+llama-bench"
    assert result["summary"]["op_ns"] == 104_000 + 142_000 and len(result["phases"]) == 2


def test_lines_that_do_not_parse_are_counted_and_shown():
    Path("log").write_text((IMPORTS / "opencl.csv").read_text().replace("0.006125", "n/a"))
    result = report("log")
    assert result["summary"]["lost"] == {"unparsed_lines": 1} and result["summary"]["op_count"] == 3
    assert "line 4, `norm-1,kernel_rms_norm_mul,n/a" in opscope("report", "log", env={"COLUMNS": 300}).stdout.replace(
        "\n ", ""
    )


def test_a_damaged_header_leaves_the_one_before_in_force():
    header, *rows = (IMPORTS / "opencl.csv").read_text().splitlines(keepends=True)
    Path("log").write_text("".join([header, header.replace("exec", "????"), *rows]))
    summary = report("log")["summary"]
    assert summary["lost"] == {"unparsed_lines": 1} and summary["op_ns"] == 1_264_125


def test_folded_stacks_have_weights_until_they_are_given_a_unit():
    result = report(IMPORTS / "stacks.folded")
    weights = {row["name"]: (row["self_weight"], row["weight"], row["total_ns"]) for row in result["rows"]}
    assert weights["read file_[k]"] == (4, 4, None) and weights["main"] == (1, 17.5, None)
    assert weights["solve"] == (0, 10.5, None), "a frame that calls itself counts once"
    assert report(IMPORTS / "stacks.folded", "--weight", "2us")["rows"][0]["self_ns"] == 21_000


def test_kineto_has_nested_ops_their_kernels_and_exact_nanoseconds():
    result = report(IMPORTS / "kineto.json")
    rows = {(row["name"], row["backend"]): (row["total_ns"], row["self_ns"], row["flops"]) for row in result["rows"]}
    assert rows == {
        ("aten::linear", "CPU"): (50_002, 10_002, None),
        ("aten::addmm", "CPU"): (40_000, 40_000, None),
        ("aten::addmm", "GPU0"): (7_125, 7_125, 2 * 4 * 16 * 8),
        ("copy_D2H", "GPU0"): (2_000, 2_000, 0),
    }
    assert result["summary"]["op_count"] == 2 and result["summary"]["wall_ns"] == 200_000
    assert list(by_name(report(IMPORTS / "kineto.json", "--by", "kernel")["rows"])) == ["gemm<float>", "copy_D2H"]
    shapes = [row["name"] for row in report(IMPORTS / "kineto.json", "--by", "shape")["rows"]]
    assert "aten::addmm float[8] × float[4,16] × float[16,8]" in shapes


def test_other_chrome_traces():
    onnx = report(IMPORTS / "onnxruntime.json")
    assert times(onnx["rows"]) == {"MatMul": (1, 30_000), "Relu": (1, 4_000)}
    assert onnx["rows"][0]["flops"] == 2 * 4 * 16 * 8 and onnx["summary"]["graph_ns"] == 60_000
    opencl = report(IMPORTS / "opencl-trace.json", "--by", "kernel")
    assert times(opencl["rows"]) == {"kernel_add": (1, 5_000), "kernel_mul_mv_q4_0_f32": (1, 100_000)}
    assert opencl["summary"]["complete"]
    plain = {row["name"]: (row["total_ns"], row["self_ns"]) for row in report(IMPORTS / "chrome.json")["rows"]}
    assert plain == {"outer": (10_000, 6_500), "inner": (3_500, 3_500), "crossing": (4_000, 4_000)}


def in_layout(record, keys):
    """The record as an earlier version of the profiler wrote it."""
    old = dict(list(record.items())[:8])
    for slot in range(3):
        record[f"ne_src{slot}"] = (record["ne_src"] + [[0] * 4] * 3)[slot]
        record[f"type_src{slot}"] = (record["type_src"] + [-1] * 3)[slot]
    return old | {key: record[key] for key in keys.split()}


@pytest.mark.parametrize(
    "keys, unary, flops, has_bytes",
    [
        ("ne", "UNARY", None, False),
        ("ne_src0 ne_src1", "UNARY", 6 * 2 * 64 * 32, False),
        ("ne_src0 ne_src1 ne_src2", "UNARY", 6 * 2 * 64 * 32, False),
        ("ne_src0 ne_src1 ne_src2 type_src0 type_src1 type_src2 sub_op", "SILU", 6 * 2 * 64 * 32, True),
        ("ne out_type n_src ne_src nb_src type_src op_params sub_op", "SILU", 6 * 2 * 64 * 32, True),
    ],
)
@pytest.mark.parametrize("style", [{}, {"indent": 2, "sort_keys": True}])
def test_the_profilers_json_in_every_layout(keys, unary, flops, has_bytes, style):
    document = json.loads((IMPORTS / "profiler.json").read_text())
    document["records"] = [in_layout(record, keys) for record in document["records"]]
    document["backends"] = document.pop("backends")
    Path("profile.json").write_text(json.dumps(document, **style))
    result = report("profile.json")
    expected = {"MUL_MAT": 60_000, unary: 4_500, "GET_ROWS": 3_000, "copy_H2D": 2_700, "RMS_NORM+MUL": 2_100}
    assert times(result["rows"]) == {name: (3, ns) for name, ns in expected.items()}
    assert result["rows"][0]["backend"] == "Vulkan0"
    assert result["summary"]["graph_count"] == 3 and result["summary"]["complete"]
    assert result["rows"][0]["flops"] == flops and (result["rows"][0]["bytes"] is not None) == has_bytes


def test_the_profilers_graphs_get_phases_and_its_strings_need_no_escapes():
    text = (IMPORTS / "profiler.json").read_bytes()
    Path("odd.json").write_bytes(
        text.replace(b'"extra": "embd"', b'"extra": "a"b\\q\xff}"').replace(b"5000003000", b"0")
    )
    result = report("odd.json")
    assert result["summary"]["lost"] == {} and result["summary"]["op_ns"] == 69_600 and "no-start" in note_ids(result)
    assert [(p["name"], p["graphs"], p["tokens"]) for p in result["phases"][:2]] == [
        ("prefill", 1, 4),
        ("decode", 2, 2),
    ]
    assert result["summary"]["wall_ns"] == 230_700


def test_the_python_tools_flags():
    flags = [
        "--top-ops",
        "2",
        "--top-kernels",
        "4",
        "--inefficiency",
        "--chrome-trace",
        "t.json",
        "--export-ops",
        "o.txt",
    ]
    result = report(IMPORTS / "profiler.json", *flags)
    assert [row["name"] for row in result["top_ops"]] == ["MUL_MAT", "SILU"]
    assert [row["duration_ns"] for row in result["top_kernels"]] == [20_000, 20_000, 20_000, 1_500]
    assert result["inefficiency"][0]["ns_per_byte"] == pytest.approx(60_000 / (6 * 128))
    assert json.loads(Path("t.json").read_text())["traceEvents"]
    assert (
        Path("o.txt")
        .read_text()
        .startswith("29 0 32 1 1 1 16 " + "0 " * 16 + "2 2 64 32 1 1 18 36 1152 1152 0 64 1 1 1 ")
    )
    assert "Time by op" not in opscope("report", IMPORTS / "profiler.json", "--top-ops", "2").stdout


def test_diff_compares_totals():
    Path("slower.log").write_text((IMPORTS / "llama.log").read_text().replace(" 800.50", "1601.00"))
    done = opscope("diff", IMPORTS / "llama.log", "slower.log", "--format", "json", "--fail-above", "10%", check=False)
    changes = {row["name"]: (row["change"], row["verdict"]) for row in json.loads(done.stdout)["phases"]}
    assert done.returncode == 1 and changes["eval"] == (pytest.approx(1), "slower")
    assert changes["prompt eval"] == (0, "within noise")
    Path("faster.log").write_text((IMPORTS / "vulkan.log").read_text().replace("= 1.2e+06", "= 600000"))
    rows = json.loads(opscope("diff", IMPORTS / "vulkan.log", "faster.log", "--format", "json").stdout)["rows"]
    assert (rows[0]["name"], rows[0]["change_ns"], rows[0]["verdict"]) == ("MUL_MAT", -600_000_000, "faster")


@pytest.mark.parametrize("path", sorted(set(IMPORTS.iterdir()) - {IMPORTS / "README.md"}), ids=lambda path: path.name)
def test_every_section_and_the_page_take_every_kind(path):
    Path("file").write_bytes(path.read_bytes())
    text = opscope("report", "file", "--all", "--roof", "CPU:memory=10", "--html-viewer", "page.html").stdout
    assert text.startswith("Imported from") and "nan" not in text.split() and Path("page.html").stat().st_size > 0


@pytest.mark.parametrize("form, other", [("md", "json"), ("csv", "jsonl")])
def test_real_llama_bench_output(form, other):
    command = [
        llama().programs / "llama-bench",
        "-m",
        assets.synthetic_model("tiny"),
        "-t",
        "1",
        "-p",
        "8",
        "-n",
        "4",
        "-r",
        "2",
    ]
    done = execute([*command, "-o", form, "-oe", other])
    rates = [float(part.split(",")[0]) for part in done.stderr.split('"avg_ts":')[1:]]
    for text in (done.stdout, done.stderr):
        result = json.loads(opscope("report", "-", "--format", "json", stdin=text).stdout)
        assert result["summary"]["complete"] and list(phases(result)) == ["pp8", "tg4"]
        assert [test["tokens_per_second"] for test in result["phases"]] == pytest.approx(rates, abs=0.006)


def test_a_separator_at_the_end_of_each_line_does_not_shift_a_name_with_a_comma():
    text = (IMPORTS / "opencl-five-times.csv").read_text().replace("\n", ",\n")
    rows = json.loads(opscope("report", "-", "--format", "json", stdin=text).stdout)["rows"]
    assert [(row["name"], row["total_ns"]) for row in rows] == [("ADD", 125_000)]
