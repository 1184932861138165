"""`opscope predict`, against runs in which the change was really made. Its accuracy in time is in bench/predict.py."""

import json
import random
import re
from pathlib import Path

import gguf
import pytest
from stand_ins import as_json, refusal

from scripts import assets
from scripts.serving import serving
from support import FIXTURES, OPSCOPE, by_name, environment, execute, llama, opscope, record, report

H100, H200 = FIXTURES / "h100-1B.opscope", FIXTURES / "h200-1B.opscope"
FLAGS = {"--depth": "-d", "--ctk": "-ctk", "--ctv": "-ctv", "--ubatch": "-ub"}


def llama_bench(model="tiny", weights="Q4_0", *flags, prompt=0, answer=8):
    program = llama("newest").programs / "llama-bench"
    usual = ["-t", 1, "-r", 2, "-fa", "on", "-lm", "none", "-p", prompt, "-n", answer]
    return [program, "-m", assets.synthetic_model(model, weights), *usual, *flags]


def logged_bytes(kind, log):
    return 2**20 * sum(map(float, re.findall(rf"{kind} buffer size = +([\d.]+) MiB", log)))


def predict(capture, *flags):
    return as_json("predict", capture, *flags)


def rate_of(capture, *flags):
    return predict(capture, "--phase", "decode", *flags)["predictions"][-1]["tokens_per_second"]


@pytest.mark.parametrize(
    ("model", "prompt", "change"),
    [
        ("tiny", 0, {"--weights": "Q8_0"}),
        ("tiny", 0, {"--depth": 2000, "--ctk": "q8_0", "--ctv": "q4_0"}),
        ("tiny-moe", 0, {"--depth": 700}),
        ("tiny", 256, {"--ubatch": 64}),
        ("tiny-window", 1024, {"--depth": 3000}),
        ("tiny-window", 1024, {"--ubatch": 1024}),
    ],
)
def test_predicted_memory_is_what_llama_cpp_then_allocates(model, prompt, change):
    lengths = {"prompt": prompt, "answer": 0 if prompt else 8}
    record(llama_bench(model, **lengths))
    flags = [word for name, value in change.items() if name in FLAGS for word in (FLAGS[name], value)]
    log = execute(llama_bench(model, change.get("--weights", "Q4_0"), *flags, "-v", **lengths)).stderr
    (need,) = predict("run.opscope", "--scale", *(word for pair in change.items() for word in pair))["memory"]
    for key, name in (("weights_bytes", "model"), ("kv_cache_bytes", "KV")):
        assert need[key] == pytest.approx(logged_bytes(name, log), abs=20_000)
    assert need["fits"] == "yes"


@pytest.mark.parametrize(
    ("flags", "change"),
    [
        (["-fa", "off"], {"--depth": 4000}),
        (["-fa", "off", "-d", 1500], {"--depth": 4000}),
        (["-b", 128], {"--ubatch": 512}),
    ],
)
def test_the_compute_buffer_holds_the_scores_of_plain_attention_and_no_more_than_a_batch(flags, change):
    def command(*more):
        words = [*llama_bench(prompt=512, answer=0), "-r", 1]
        for name, value in zip((given := [*flags, *more])[::2], given[1::2], strict=True):
            words = [*words[: words.index(name)], *words[words.index(name) + 2 :]] if name in words else words
            words += [name, value]
        return words

    ((option, value),) = change.items()
    record(command())
    log = execute([*command(FLAGS[option], value), "-v"]).stderr
    need = predict("run.opscope", "--scale", option, value)["memory"][-1]
    assert need["compute_bytes"] == pytest.approx(logged_bytes("compute", log), rel=0.05)


@pytest.mark.parametrize("model", ["tiny", "tiny-window"])
@pytest.mark.parametrize("mixture", ["Q4_K_S", "Q4_K_M", "Q5_K_M"])
def test_a_mixture_weighs_as_much_as_llama_quantizes(model, mixture):
    """The second model's output is its embeddings."""
    record(llama_bench(model, "F16"))
    execute([llama().programs / "llama-quantize", assets.synthetic_model(model, "F16"), "made.gguf", mixture])
    (need,) = predict("run.opscope", "--scale", "--weights", mixture)["memory"]
    assert need["weights_bytes"] == sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader("made.gguf").tensors)


def test_a_sliding_window_that_the_run_was_too_short_to_show_gives_no_number():
    record(llama_bench("tiny-window"))
    assert "sliding window" in predict("run.opscope", "--scale", "--depth", 4000)["predictions"][0]["why_not"]


@pytest.mark.parametrize(
    ("model", "flags", "change"),
    [
        ("tiny", ["-c", 4096], ["--depth", 3000]),
        ("tiny", ["-c", 1024], ["--depth", 3000]),
        ("tiny-window", ["-c", 4096, "-np", 2], ["--slots", 4]),
        ("tiny-window", ["-c", 8192], ["--slots", 2]),
    ],
)
def test_a_servers_cache_is_what_the_advised_flags_allocate(model, flags, change):
    """Without -np, the slots share one cache."""
    programs, path = llama("newest").programs, assets.synthetic_model(model)
    with serving(
        programs, path, [OPSCOPE, "run", "-q", "-o", "run.opscope", "--"], environment(), flags=flags
    ) as server:
        server.complete([10, 11, 12], 8)
    result = predict("run.opscope", "--scale", "--phase", "decode", *change)
    advised = (result["predictions"][0]["flags"] or "").split()
    with serving(programs, path, flags=[*flags, *advised, "-v", "--fit", "off"]):
        assert result["memory"][0]["kv_cache_bytes"] == pytest.approx(
            logged_bytes("KV", Path("server.log").read_text()), abs=20_000
        )


def test_a_prompt_gets_no_number_for_layers_that_would_be_uploaded_and_decode_keeps_its_memory():
    record(llama_bench(prompt=64))
    Path("own.roofs").write_text("CPU:memory=20\nCPU:f32=100\nCPU:f16=100\nCPU:int8=100\n")
    gpu = ["--roof", "own.roofs", "--device", "memory=1008,f32=82600,f16=165000,size=24GB"]
    some, everything = (predict("run.opscope", *gpu, "--ngl", layers)["predictions"] for layers in (2, 99))
    assert "uploaded" in some[0]["why_not"] and some[1]["why_not"] is everything[0]["why_not"] is None
    result = predict(
        FIXTURES / "cuda-server-run.opscope", "--ngl", 8, "--roof", "own.roofs", "--roof", FIXTURES / "h200.roofs"
    )
    assert result["predictions"][0]["why_not"] and {row["backend"] for row in result["memory"]} == {"CPU", "CUDA0"}


def test_on_its_own_machine_it_runs_the_changed_ops_and_needs_no_model_or_roof():
    model = Path("model.gguf")
    model.write_bytes(assets.synthetic_model("tiny").read_bytes())
    command = llama_bench()
    record([*command[:2], model, *command[3:]])
    model.unlink()
    result = predict("run.opscope", "--depth", 8192)
    (row,), cause = result["predictions"], result["causes"][0]
    assert (row["method"], row["flags"], cause["name"]) == ("measured", "-d 8192", "FLASH_ATTN_EXT")
    assert row["low"] < row["tokens_per_second"] < row["high"] < row["recorded_tokens_per_second"]
    assert predict("run.opscope", "--depth", 8192, "--scale")["predictions"][0]["method"] == "scaled"


def test_elsewhere_it_scales_and_says_so():
    result = predict(H100, "--weights", "Q8_0")
    assert result["predictions"][0]["method"] == "scaled" and result["predictions"][0]["gain"] < 0
    assert "not-measured" in {note["id"] for note in result["notes"]}
    assert "nothing about the quality" in opscope("predict", H100, "--weights", "Q8_0").stdout


def test_without_a_rerun_a_cpus_larger_batch_is_not_sure_to_gain():
    """With Q8_0 on an EPYC, llama-bench computes two tokens at once more slowly than one after the other."""
    (row,) = predict(FIXTURES / "cpu-moe.opscope", "--phase", "decode", "--slots", 8)["predictions"]
    assert row["method"] == "scaled" and row["low"] < row["recorded_tokens_per_second"] < row["tokens_per_second"]


def test_what_the_run_has_already_changes_nothing():
    (row,) = predict(H100, "--weights", "q4_0", "--ctk", "f16", "--depth", 0, "--ngl", 99)["predictions"]
    assert row["gain"] == pytest.approx(0, abs=1e-3)
    assert row["recorded_tokens_per_second"] == pytest.approx(979, rel=0.02)


@pytest.mark.parametrize("device", [FIXTURES / "h200.roofs", H200], ids=["peak file", "capture"])
def test_an_h100s_capture_predicts_the_h200(device):
    assert rate_of(H100, "--device", device) == pytest.approx(960, rel=0.07)


def test_a_datasheet_gives_a_wider_interval_and_tells_whether_it_fits():
    def row_for(device):
        return predict(H100, "--device", device)["predictions"][0]

    measured, stated = row_for(FIXTURES / "h200.roofs"), row_for("memory=4800,f32=67000,f16=989000,size=141GB")
    assert stated["method"] == "datasheet" and stated["high"] / stated["low"] > measured["high"] / measured["low"]
    assert (stated["fits"], row_for("memory=4800,size=1GB")["fits"]) == ("yes", "no")


@pytest.mark.parametrize("seed", range(3))
def test_more_depth_more_bits_and_less_bandwidth_are_never_faster(seed):
    choose = random.Random(seed)
    orders = {
        "--depth": sorted(choose.sample(range(100_000), 3)),
        "--weights": ["q2_K", "q4_0", "q8_0", "f16"],
        "--device": [f"memory={rate}" for rate in sorted(choose.sample(range(50, 9000), 3), reverse=True)],
    }
    for option, values in orders.items():
        rates = [rate_of(H100, option, value) for value in values]
        assert rates == sorted(rates, reverse=True) and rates[0] > rates[-1], (option, values)


def test_a_rule_for_some_weights_changes_only_those():
    def weights_bytes(*flags):
        return by_name_of_backend(predict(H100, "--depth", 0, *flags)["memory"])["CUDA0"]["weights_bytes"]

    def by_name_of_backend(rows):
        return {row["backend"]: row for row in rows}

    # A block of 32 weights has 34 bytes in q8_0 and 18 in q4_0.
    assert weights_bytes("--weights", "ffn_down=q8_0") - weights_bytes() == 16 * 2048 * 8192 // 32 * (34 - 18)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--draft", 4], "record it with speculation"),
        (["--weights", "nosuch=q8_0"], "matches no matrix"),
        (["--n-cpu-moe", 4], "no experts"),
        (["--ctk", "q8_0"], "default build has no attention kernel"),
        (["--split", "1,1"], "used 1 device,"),
        (["--device", "cpu.roofs"], "--device names none"),
    ],
)
def test_without_a_ground_there_is_no_number(flags, reason):
    Path("cpu.roofs").write_text("CPU:memory=50\n")
    result = predict(H100, *flags)
    (row,) = result["predictions"]
    assert reason in row["why_not"] and result["memory"] == []
    assert (row["tokens_per_second"], row["fits"], row["flags"]) == (None, None, None)


def test_a_context_that_ollama_does_not_describe_is_told_from_its_cache():
    """Each token has keys and values of 512 halves in each of 16 layers."""
    memory = predict(FIXTURES / "ollama-cuda.opscope", "--depth", 8191)["memory"]
    (gpu,) = (row for row in memory if row["backend"] == "CUDA0")
    assert gpu["kv_cache_bytes"] == 8192 * 2 * 512 * 2 * 16 and gpu["compute_bytes"] < 300e6


def test_a_slower_device_shows_in_ops_that_a_cold_start_kept_off_the_critical_path():
    flags = ("--phase", "prefill", "--device", "memory=4.5,f16=1")
    roofs = [word for i in range(4) for kind in ("memory=4500", "f16=800000") for word in ("--roof", f"CUDA{i}:{kind}")]
    assert predict(FIXTURES / "cuda-layers-4.opscope", *flags, *roofs)["predictions"][0]["tokens_per_second"] < 1


def test_a_shorter_draft_gives_the_tokens_of_its_first_positions():
    capture = FIXTURES / "cuda-server-draft.opscope"
    longest = len(report(capture, "--requests")["draft_positions"])
    assert rate_of(capture, "--draft", longest) == pytest.approx(rate_of(capture, "--ctk", "f16"), rel=1e-3)
    causes = by_name(predict(capture, "--phase", "decode", "--draft", 1)["causes"])
    assert causes["(drafting)"]["difference_ns"] < 0


def test_with_no_option_it_ranks_changes_with_their_flags():
    rows = predict(FIXTURES / "cuda-cpu-moe.opscope", "--roof", FIXTURES / "h200.roofs")["predictions"]
    assert (rows[0]["change"], rows[0]["flags"]) == ("--n-cpu-moe 0", "--n-cpu-moe 0") and rows[0]["gain"] > 0


def test_verify_runs_the_given_command_with_and_without_the_flags():
    command = llama_bench()
    record(command)
    Path("spy").write_text('#!/bin/sh\necho "$*" >> runs\nexec "$@"\n')
    Path("spy").chmod(0o755)
    (row,) = predict("run.opscope", "--depth", 4000, "--verify", "--", "./spy", *command)["predictions"]
    assert [line.endswith("-d 4000") for line in Path("runs").read_text().splitlines()] == [False, True, True, False]
    assert -1 < row["measured_gain"] < 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--verify"], "a command in a capture is never run"),
        (["--weights", "q4_9"], "no type 'q4_9'"),
        (["--ctk", "q4_K"], "no KV cache in q4_K"),
        (["--slots", 0], "at least 1"),
        (["--split", "0,0"], "each device's share"),
        (["--device", "f16=100"], "none of these"),
        (["--device", "missing.roofs"], "none of these"),
    ],
)
def test_a_bad_option_is_named(flags, said):
    assert said in refusal("predict", H100, *flags)


def test_a_capture_of_another_kind_of_model_is_refused():
    assert "no prefill or decode" in refusal("predict", FIXTURES / "diffusion.opscope")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_peak_file_reads_alike_however_it_was_saved(encoding):
    Path("saved").write_text((FIXTURES / "h200.roofs").read_text(), encoding=encoding, newline="\r\n")
    assert rate_of(H100, "--device", "saved") == rate_of(H100, "--device", FIXTURES / "h200.roofs")


def test_tune_tries_the_batch_size_with_the_best_forecast_first():
    command = llama_bench(prompt=64, answer=0)
    done = opscope("tune", "--try", "-ub=2,4,64", "--budget", "20s", "--format", "json", "--", *command, "-ub", 1)
    tried = re.findall(r"round 1: -ub (\d+)", done.stderr)
    assert tried[0] == "64" and json.loads(done.stdout)["summary"]["winner"] == "-ub 64"


@pytest.mark.parametrize(
    ("capture", "change", "measured_rate"),
    [("h200-1.5B", ["--depth", 16384], 476), ("h200-small-batches", ["--ubatch", 512], 46_000)],
)
def test_a_gpus_capture_without_roofs_is_scaled_to_what_llama_bench_measured(capture, change, measured_rate):
    (row,) = predict(FIXTURES / f"{capture}.opscope", "--scale", *change)["predictions"]
    assert row["low"] < measured_rate < row["high"] < 2 * row["low"]


def test_a_scaled_prompt_with_other_weights_allows_for_a_kernel_that_is_twice_as_fast():
    record(llama_bench("135M", prompt=64, answer=0))
    (row,) = predict("run.opscope", "--scale", "--weights", "q8_0")["predictions"]
    assert row["high"] > 1.3 * row["tokens_per_second"]


def test_fewer_layers_are_shared_among_the_devices_as_the_run_asked():
    rows = predict(FIXTURES / "vulkan-layers.opscope", "--scale", "--ngl", 2)["memory"]
    memory = {row["backend"]: row for row in rows}
    # What a real run with `-ngl 2 -ts 1/1` has: the last layer on the first device, and the output on the second.
    assert [memory[name]["weights_bytes"] for name in ("Vulkan0", "Vulkan1")] == pytest.approx(
        [326 * 1024, 145 * 1024], rel=0.01
    )
