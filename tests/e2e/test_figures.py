"""Figures that mislead easily: rates over several phases, cold calls, a model's size, and misplaced advice."""

import re

import gguf
import pytest
from stand_ins import shared_file

from scripts import assets, sources
from support import FIXTURES, by_name, driver, execute, llama, opscope, query, record, report


def row_named(result, name):
    return next(row for row in result["rows"] if row["name"] == name)


def findings(*arguments):
    return {finding["id"]: finding for finding in report(*arguments)["findings"]}


def test_a_weights_rate_is_that_of_one_phase(llama_capture):
    size_bytes = next(
        t.n_bytes for t in gguf.GGUFReader(assets.synthetic_model("tiny")).tensors if t.name == "output.weight"
    )
    rows = {row["phase"]: row for row in report(llama_capture)["weights"] if row["name"] == "output"}
    assert (rows["prefill"]["calls"], rows["decode"]["calls"]) == (1, 40)
    times_ns = sorted(
        row["ns"]
        for row in query(llama_capture, "SELECT total_ns AS ns FROM ops WHERE weight = 'output' AND phase = 'decode'")
    )
    # Its input and its result add a few percent to the bytes.
    assert rows["decode"]["gb_per_second"] == pytest.approx(1.03 * size_bytes * 40 / sum(times_ns), rel=0.03)
    assert rows["decode"]["median_gb_per_second"] == pytest.approx(
        1.03 * size_bytes * 2 / sum(times_ns[19:21]), rel=0.03
    )


@pytest.mark.parametrize("flags", [(), ("--phase", "prefill")])
def test_a_first_call_that_loaded_its_kernel_stands_apart(flags):
    capture = FIXTURES / "cuda-sampled.opscope"
    slow_ns = [row["ns"] for row in query(capture, "SELECT duration_ns AS ns FROM ops WHERE duration_ns > 1e6")]
    result = report(capture, *flags)
    assert len(slow_ns) == 2 and row_named(result, "(cold calls)")["total_ns"] == pytest.approx(sum(slow_ns), rel=0.01)
    assert sum(row["share"] for row in result["weights"] if row["name"] == "blk.*.attn_q") < 0.02
    assert result["findings"][0]["id"] == "cold-start"


def test_decodes_median_rate_is_not_moved_by_its_first_token():
    capture = FIXTURES / "cuda-sampled.opscope"
    times_ns = sorted(row["ns"] for row in query(capture, "SELECT duration_ns AS ns FROM steps WHERE phase = 'decode'"))
    decode = by_name(report(capture)["phases"])["decode"]
    assert (
        decode["median_tokens_per_second"] == pytest.approx(1e9 / times_ns[8], rel=0.01)
        and decode["tokens_per_second"] < 300
    )


def test_time_that_no_op_explains_gets_a_verdict():
    (finding,) = report(FIXTURES / "cuda-cpu-moe.opscope")["findings"]
    assert finding["id"] == "cold-start" and finding["cost_ns"] > 13e9 and "compiled" in finding["advice"]


def test_a_gpu_well_below_its_roof_gets_a_verdict_that_can_be_checked():
    (finding,) = report(shared_file("cases/captures/h100-8b.opscope"))["findings"]
    rate, share, roof = map(
        float, re.search(r"at (\d+) GB/s, which is ([\d.]+)% of the memory roof of (\d+)", finding["text"]).groups()
    )
    assert (
        share == pytest.approx(100 * rate / roof, abs=0.1)
        and "42.7%" in finding["text"]
        and "--spec-type" in finding["advice"]
    )


@pytest.mark.parametrize("model, title", [("135M", "llama 163M Q4_0"), ("tiny-moe", "llama 13.9M Q4_0")])
def test_a_model_is_headed_by_its_parameters(model, title):
    record(driver(model), stdin="d 1\n")
    tensors = gguf.GGUFReader(assets.synthetic_model(model)).tensors
    assert report()["contexts"][0]["parameters"] == sum(tensor.n_elements for tensor in tensors)
    assert opscope("report", "run.opscope").stdout.splitlines()[1].startswith(title)


def test_attention_counts_the_keys_of_each_graph_of_a_long_prompt():
    bench = [llama().programs / "llama-bench", "-m", assets.synthetic_model("tiny"), "-r", 1, "--no-warmup", "-fa", 1]
    record([*bench, "-p", 300, "-n", 0, "-ub", 64])
    one_token = query("run.opscope", "SELECT min(flops) AS flops FROM nodes WHERE name = 'FLASH_ATTN_EXT'")[0][
        "flops"
    ] / (64 * 65 / 2)
    assert row_named(report(), "FLASH_ATTN_EXT")["flops"] == 4 * one_token * 300 * 301 / 2


def flags_in(text):
    return set(re.findall(r"(?<![\w`'-])--?[a-z][a-z-]*", re.sub("`[^`]*`", "", text)))


def test_each_flag_in_advice_is_one_that_a_current_program_has():
    known = {
        "--from",
        "--gpu",
        "--roof",
        "--vae-conv-direct",
        "--diffusion-conv-direct",
        "--diffusion-fa",
    }  # opscope's and sd.cpp's
    of_older_builds = {"--no-mmap", "--mlock", "-mmp", "--draft-max"}
    programs = [llama("newest").programs / name for name in ("llama-server", "llama-bench")]
    for program in (*programs, assets.stock_whisper() / "bin" / "whisper-cli"):
        done = execute([program, "--help"], check=False)
        known |= flags_in(done.stdout + done.stderr)
    folder = assets.REPOSITORY / "src" / "analyze"
    for path in (*(folder / "findings").glob("*.cpp"), folder / "naming" / "program.cpp"):
        texts = " ".join(re.findall(r'"((?:[^"\\\n]|\\.)*)"', path.read_text()))
        assert flags_in(texts) - known <= (
            of_older_builds if path.name in ("program.cpp", "speculation_rules.cpp") else set()
        ), path.name


def test_whisper_cpp_is_given_its_own_flags():
    try:
        model = assets.whisper_tiny()
    except OSError as error:
        pytest.skip(f"whisper-tiny is needed, and {error}")
    program = assets.stock_whisper() / "bin" / "whisper-cli"
    speech = sources.whisper_source() / "samples" / "jfk.wav"
    record([program, "-m", model, "-f", speech, "-t", 2, "-bs", 1, "-ac", 256, "-d", 2000, "-ng", "-nfa"])
    usage = execute([program, "--help"], check=False)
    for roof in ("0.1", "3", "10000"):
        roofs = [word for kind in ("memory", "f16", "f32") for word in ("--roof", f"CPU:{kind}={roof}")]
        for phase in ("encode", "decode"):
            advice = " ".join(
                finding["advice"] for finding in findings("run.opscope", "--phase", phase, *roofs).values()
            )
            assert advice and flags_in(advice) <= flags_in(usage.stdout + usage.stderr) | {"--roof", "--from"}


def test_llama_batched_benchs_warm_up_is_no_prompt():
    command = [llama().programs / "llama-batched-bench", "-m", assets.synthetic_model("tiny"), "-t", 1, "-c", 256]
    record([*command, "-npp", 16, "-ntg", 4, "-npl", "1,2"])
    result = report()
    assert by_name(result["phases"])["prefill"]["tokens"] == 16 * 3 and len(result["requests"]) == 3


def test_a_device_whose_ops_were_not_timed_is_not_called_busy():
    text = opscope("report", shared_file("cases/captures/h100-tensor-split.opscope")).stdout
    assert "in its splits" in text and "device busy" not in text


def test_a_share_beside_a_draft_model_names_its_whole():
    result = report(FIXTURES / "cuda-server-waits.opscope")
    assert not any(
        "of decode of" in finding["text"] or "of draft of" in finding["text"] for finding in result["findings"]
    )
    assert any(
        re.search(r"% of the (main|draft) model's [\d.]+ m?s", finding["text"]) for finding in result["findings"]
    )
