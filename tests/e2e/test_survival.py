"""Programs that die, disks that fill and files that get damaged."""

import json
import os
import resource
import signal
import struct
import subprocess
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from stand_ins import wait_until

from scripts import assets
from support import (
    FIXTURES,
    OPSCOPE,
    driver,
    environment,
    host,
    llama,
    note_ids,
    op_counts,
    opscope,
    record,
    report,
    split_chunks,
    start_recording,
    unpack,
)


def progress_of(output):
    """(graphs done, seconds) as the host printed them."""
    return [(int(words[1]), float(words[2])) for words in map(str.split, output.splitlines()) if words[0] == "done"]


def wait_for_progress(process, seconds):
    lines = ""
    while not progress_of(lines) or progress_of(lines)[-1][1] < seconds:
        lines += process.stdout.readline()
    return lines


def graphs_done_before_the_last(seconds, progress):
    """A pause between two of the host's rounds counts for 10 ms at most, since it may have held the writer up too."""
    for (graphs, earlier), (_, later) in reversed(list(pairwise(progress))):
        seconds -= min(later - earlier, 0.01)
        if seconds <= 0:
            return graphs
    return 0


def graphs_written():
    return report()["summary"]["graph_count"]


def child_named(pid, name):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next(int(child) for child in children if Path(f"/proc/{child}/comm").read_text().strip() == name)


@pytest.mark.parametrize("death", [signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT])
def test_a_dying_program_leaves_all_but_its_last_quarter_second(death):
    process = start_recording(host("crash" if death == signal.SIGABRT else "endless"))
    output = wait_for_progress(process, 0.7)
    if death != signal.SIGABRT:
        os.kill(child_named(process.pid, "ggml_host"), death)
    progress = progress_of(output + process.stdout.read())
    assert process.wait() == -death
    assert f"killed by {death.name}" in process.stderr.read()
    summary = report()["summary"]
    assert not summary["complete"]
    assert summary["graph_count"] >= graphs_done_before_the_last(0.25, progress)


def test_ctrl_c_in_llama_cpp_loses_nothing():
    program = llama().programs / "llama-completion"
    flags = ["-p", "a", "-n", "4000", "--ignore-eos", "-no-cnv", "-c", "4096"]
    process = start_recording([program, "-m", assets.synthetic_model("135M"), *flags])
    output = ""
    while output.count("w") < 10:
        output += process.stdout.read(1)
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    result = report()
    assert process.returncode == 130 and not result["summary"]["complete"]
    assert next(phase for phase in result["phases"] if phase["name"] == "decode")["tokens"] >= 9


def test_the_ops_of_a_graph_that_never_ended_are_kept():
    process = start_recording(driver("135M"), stdin=-1)
    process.stdin.write("c 0\np 2000\n")
    process.stdin.flush()
    process.stdout.readline()
    try:
        wait_until(lambda: op_counts(report())["MUL_MAT"] > 0)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    result = report()
    assert not result["summary"]["complete"] and op_counts(result)["MUL_MAT"] > 0


def test_the_program_outlives_opscope():
    process = start_recording(host("endless"))
    wait_for_progress(process, 0.1)
    process.kill()
    process.wait()
    try:
        written = graphs_written()
        while (graphs_so_far := progress_of(wait_for_progress(process, 0.4))[-1][0]) <= written:
            pass
        wait_until(lambda: graphs_written() >= graphs_so_far)
    finally:
        os.killpg(process.pid, signal.SIGKILL)


def test_a_disk_that_fills_costs_only_the_recording():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = opscope("run", "-o", "run.opscope", "--", *host("direct", graphs=20_000, ops=100), preexec_fn=limit_files)
    assert done.stdout == "101\n"
    assert done.stderr.count("the program runs on") == 1
    assert not report()["summary"]["complete"]


def test_a_disk_that_is_full_from_the_start_does_not_stop_the_program():
    done = record(host("direct"), "/dev/full")
    assert done.stdout == "21\n" and "No space left" in done.stderr


@pytest.fixture(scope="module")
def segmented(tmp_path_factory):
    """120 tokens, written ten at a time, so that even a fast machine makes a dozen chunks and four segments."""
    folder = tmp_path_factory.mktemp("segments")
    capture = folder / "run.opscope"
    command = [OPSCOPE, "run", "-q", "-o", capture, "--", *driver("135M")]
    variables = environment(OPSCOPE_SEGMENT_MS=300, OPSCOPE_ROOFS=folder / "roofs")
    with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for tokens in range(10, 121, 10):
            print("d 10", file=process.stdin, flush=True)
            assert process.stdout.readline()
            wait_until(lambda tokens=tokens: report(capture)["summary"]["graph_count"] == tokens)
        process.communicate()
    assert process.returncode == 0
    return capture.read_bytes()


def chunk_at(data, fraction):
    """The chunk that holds this point of the file, and where its middle is."""
    chunks = split_chunks(data)
    ends = accumulate(map(len, chunks))
    chunk, end = next(pair for pair in zip(chunks, ends, strict=True) if pair[1] >= fraction * len(data))
    return chunk, end - len(chunk) // 2


def report_of(data):
    Path("edited.opscope").write_bytes(data)
    return report("edited.opscope")


def segment_of(chunk):
    """The third varint of the first record, or None for the launcher's chunks. Six sizes come before the columns."""
    data = iter(unpack(chunk))

    def varint():
        byte = next(data)
        return byte if byte < 0x80 else byte & 0x7F | varint() << 7

    for _ in range(6):
        varint()
    for _ in range(3):
        next(data)
    process_key, _, segment = varint(), varint(), varint()
    return segment if process_key else None


def test_later_segments_stand_alone(segmented):
    whole = report_of(segmented)
    assert whole["summary"]["lost"] == {} and whole["summary"]["graph_count"] == 120
    # A slow load takes segments too, but few bytes.
    first = segment_of(chunk_at(segmented, 0.6)[0])
    kept = report_of(b"".join(chunk for chunk in split_chunks(segmented) if (segment_of(chunk) or 0) >= first))
    graphs = kept["summary"]["graph_count"]
    assert 0 < graphs < 120 and not kept["summary"]["complete"]
    per_graph = op_counts(whole)["MUL_MAT"] // 120
    assert (graphs - 1) * per_graph <= op_counts(kept)["MUL_MAT"] <= graphs * per_graph
    assert kept["contexts"] == whole["contexts"] and kept["summary"]["command"] == whole["summary"]["command"]


def test_a_cut_file_gives_what_it_holds(segmented):
    counts = []
    for fraction in (0.3, 0.6, 1):
        # A cut between two chunks would leave nothing cut short.
        result = report_of(segmented[: chunk_at(segmented, fraction)[1]])
        assert not result["summary"]["complete"] and "cut short" in result["notes"][0]["text"]
        counts.append(result["summary"]["op_count"])
    assert 0 < counts[0] < counts[1] < counts[2] == report_of(segmented)["summary"]["op_count"]


def test_damage_stays_local_and_is_counted(segmented):
    _, middle = chunk_at(segmented, 0.5)
    summary = report_of(segmented[:middle] + b"\xff" * 8 + segmented[middle + 8 :])["summary"]
    assert not summary["complete"] and summary["lost"]["unreadable_bytes"] > 0 and summary["lost"]["missing_chunks"] > 0
    assert 0.5 < summary["op_count"] / report_of(segmented)["summary"]["op_count"] < 1


def test_a_newer_format_is_named(segmented):
    def newer(chunk):
        return chunk[:8] + struct.pack("<I", 7) + chunk[12:]

    chunks = split_chunks(segmented)
    assert "newer-format" in note_ids(report_of(b"".join([*chunks[:-2], newer(chunks[-2]), chunks[-1]])))
    Path("newer.opscope").write_bytes(b"".join(map(newer, chunks)))
    done = opscope("report", "newer.opscope", check=False)
    assert done.returncode == 2 and "version 7" in done.stderr and "update opscope" in done.stderr


@pytest.mark.parametrize(
    "contents, words",
    [
        (b"", "empty"),
        (b"\x89OPS", "cut short"),
        (b"GGUF\x03", "a model"),
        (b"hello\n", "not an opscope capture"),
        ("\ufffdOPSCOPE".encode("utf-16"), "binary mode"),
    ],
)
def test_other_files_are_refused_with_the_cause(contents, words):
    Path("file").write_bytes(contents)
    done = opscope("report", "file", check=False)
    assert done.returncode == 2 and words in done.stderr


def test_an_endless_wrong_file_is_refused_at_once():
    assert opscope("report", "/dev/zero", check=False).returncode == 2


def test_a_capture_of_format_1_still_opens_whole():
    """The counts are the eval callback's for the same run: see tests/fixtures/README.md."""
    result = report(FIXTURES / "cpu-moe.opscope")
    assert result["summary"]["complete"] and result["summary"]["lost"] == {}
    assert op_counts(result) == json.loads((FIXTURES / "cpu.json").read_text())["ops"]
