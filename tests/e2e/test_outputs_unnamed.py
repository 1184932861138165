"""Files that no option names as an output: those at default names, in kept folders, and in use by the program."""

import os
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from command_table import LINES, MODEL, RAN, Line, assert_none, bench_fixture, reading  # noqa: F401
from stand_ins import diffusion, start, wait_until
from test_attach import pytestmark as needs_ptrace

from scripts import assets
from support import BUILD, driver, environment, execute, host, report

QUIET_RUN = Line("run", (), {"--quiet": None})


def mine(bench, *names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("mine\n")
    bench.keep()


@pytest.mark.parametrize(
    "program, variables",
    [
        (("./ggml", "-m", MODEL), {}),
        (("./ggml", f"--model={MODEL}"), {}),
        (("./ggml", "-m", "link.gguf"), {}),
        (("sh", "-c", f"./ggml -m {MODEL}"), {}),
        (("./ggml",), {"LLAMA_ARG_MODEL": MODEL}),
    ],
    ids=["argument", "joined", "link", "shell", "variable"],
)
def test_a_model_is_an_input_however_the_program_is_given_it(bench, program, variables):
    os.symlink(MODEL, "link.gguf")
    bench.keep()
    faults = []
    for name, option in [("run", "--output"), ("run", "--html-viewer"), ("gate", "--json"), ("tune", "--output")]:
        line = replace(LINES[name], program=program).given(option, MODEL)
        for each in (line, line.given("--force")):
            faults += bench.faults_of_refusal(each, MODEL, unsaid="--force", env=variables)
    assert_none(faults)


def test_a_file_in_a_presets_command_is_an_input(bench):
    Path("preset.toml").write_text(f'command = ["./timed", "-m", "{MODEL}"]\n')
    bench.keep()
    lines = [
        QUIET_RUN.given("--preset", "preset").given("--output", MODEL),
        Line("gate", ("preset",), {"--json": MODEL}),
    ]
    lines += [line.given("--force") for line in lines]
    assert_none([fault for line in lines for fault in bench.faults_of_refusal(line, MODEL, unsaid="--force")])


@needs_ptrace
@pytest.mark.parametrize("option", ["--output", "--html-viewer"])
def test_attach_leaves_the_model_that_the_process_uses(bench, option):
    shutil.copyfile(assets.synthetic_model("tiny"), MODEL)
    bench.keep()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(word) for word in driver(Path(MODEL))], env=environment(), **streams) as process:
        try:
            wait_until(lambda: MODEL in Path(f"/proc/{process.pid}/maps").read_text())
            line = Line("attach", (process.pid, "20ms"), {option: MODEL})
            for each in (line, line.given("--force")):
                assert_none(bench.faults_of_refusal(each, MODEL, unsaid="--force"))
            process.communicate(b"p 4\n", timeout=60)
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.mark.parametrize(
    "words",
    [
        "gate --max sampling=9s --junit run1.log run2.log",
        "gate --max sampling=9s --json run1.log run2.log",
        "report --html-viewer a.opscope b.opscope",
        "report --chrome-trace a.opscope b.opscope",
        "report --export-ops a.opscope b.opscope",
        "view --no-open -o a.opscope b.opscope",
        "export --to chrome -o a.opscope b.opscope",
        "compare -o a.png b.png b.png",
    ],
)
def test_an_option_whose_value_was_forgotten_does_not_take_the_first_file(bench, words):
    done = bench.run(words.split())
    assert not bench.harmed()
    assert done.returncode > 0 and "--force" in done.stderr


@pytest.mark.parametrize(
    "files, taken, free",
    [
        (["a.opscope"], "a.opscope.html", "a.opscope-2.html"),
        (["a.opscope", "b.opscope"], "a-vs-b.html", "a-vs-b-2.html"),
    ],
)
def test_a_pages_default_name_gives_way_to_anything_but_a_page(bench, files, taken, free):
    mine(bench, taken)
    for _ in range(2):
        assert bench.succeed(reading("view", *files, no_open=None)).stdout == f"{Path(free).absolute()}\n"
        assert (bench.harmed(), bench.new_files()) == ([], [free])


@pytest.mark.parametrize("taken", ["roofline.csv", "roofline.svg", "flame.svg", "flame.folded"])
def test_a_side_files_name_gives_way_to_anything_but_its_kind(bench, taken):
    mine(bench, f"a.opscope.{taken}")
    for _ in range(2):
        text = bench.succeed(LINES["report"].given("--all")).stdout
        assert not bench.harmed() and len(bench.new_files()) == 4
        assert all(name in text for name in bench.new_files() if name.endswith(".svg"))


@pytest.mark.parametrize(
    "line, taken",
    [
        (LINES["export"], "a.trace.json"),
        (LINES["run"], "ggml.opscope"),
        (LINES["run --dump"], "ggml.dump/notes.txt"),
        (LINES["run --capture-kernels"], "opencl.bundle/notes.txt"),
        (LINES["tune"], "tuned.toml"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.command,
)
def test_other_default_names_give_way(bench, line, taken):
    mine(bench, taken)
    bench.succeed(line)
    assert not bench.harmed() and any("-2." in name for name in bench.new_files())


def test_a_default_name_that_is_a_link_to_a_file_gives_way(bench):
    os.symlink(MODEL, "a.opscope.html")
    bench.keep()
    bench.succeed(reading("view", "a.opscope", no_open=None))
    assert (bench.harmed(), bench.new_files()) == ([], ["a.opscope-2.html"])


def test_a_fetched_file_replaces_only_that_of_the_run_before(bench):
    Path("device/out.dat").write_text("1 2 3\n")
    line = LINES["gate --prefix"].given("--fetch", "out.dat").given("--runs", 2)
    bench.succeed(line)
    assert Path("out.dat").read_text() == "1 2 3\n"
    bench.restore()
    Path("device/out.dat").write_text("1 2 3\n")
    mine(bench, "out.dat")
    bench.run(line)
    assert not bench.harmed()


def test_the_reference_beside_a_tuned_preset_replaces_no_foreign_file(bench):
    diffusion("seconds=${FAST:-10}; echo 1 2 3 > out.dat", "timed")
    line = LINES["tune"].given("--check", "out.dat").given("--output", "x.toml")
    for _ in range(2):
        bench.succeed(line)
    assert sorted(Path().glob("x.*")) == [Path("x.reference.dat"), Path("x.toml")]
    for name in ("x.toml", "x.reference.dat", "out.dat"):
        os.unlink(name)
    mine(bench, "x.reference.dat")
    done = bench.run(line)
    assert not bench.harmed()
    if done.returncode == 0:
        bench.succeed(Line("gate", ("x.toml",), {"--runs": 1}))
    else:
        assert "x.reference.dat" in done.stderr and not Path("out.dat").exists()


@pytest.mark.parametrize("name, count", [("gate", "--runs"), ("tune", None), ("diff --run", "--run")])
def test_keep_never_mixes_runs(bench, name, count):
    line = LINES[name].given("--keep", "kept")
    bench.succeed(line.given(count, 2) if count else line)
    # What is left is an earlier run's still, and the folder no place for a new first run.
    for lost in (None, min(Path("kept").iterdir())):
        if lost:
            lost.unlink()
        Path(RAN).unlink(missing_ok=True)
        bench.keep()
        times = {path: path.stat().st_mtime_ns for path in Path("kept").iterdir()}
        done = bench.run(line)
        assert {path: path.stat().st_mtime_ns for path in Path("kept").iterdir() if path.is_file()} == times
        assert done.returncode == 0 or ("kept" in done.stderr and not Path(RAN).exists())
        bench.restore()


def test_what_the_program_puts_in_a_bundles_folder_stays(bench):
    program = ("sh", "-c", "mkdir -p out/data out/programs; echo r > out/data/r.txt; echo p > out/programs/p.txt")
    bench.succeed(replace(QUIET_RUN, program=program).given("--capture-kernels", "*").given("--bundle", "out"))
    assert Path("out/data/r.txt").exists() and Path("out/programs/p.txt").exists()


def test_an_empty_folder_that_was_offered_for_a_bundle_stays(bench):
    Path("out").mkdir()
    bench.succeed(replace(QUIET_RUN, program=("true",)).given("--capture-kernels", "*").given("--bundle", "out"))
    assert Path("out").is_dir()


def test_a_file_that_was_put_with_a_searchs_progress_stays(bench):
    diffusion('seconds=${FAST:-10}; for it in opscope-tune-*/; do echo mine > "$it/notes.txt"; done', "timed")
    bench.succeed(LINES["tune"])
    assert list(Path().glob("opscope-tune-*/notes.txt"))


def test_the_name_of_an_unfinished_file_is_never_one_that_is_taken(bench):
    Path("annotation.json").write_text('{"output": "sum"}')
    mine(bench, "old.sh.opscope-part", "bundle/manifest.part")
    bench.succeed(LINES["flags migrate"].given("--write"))
    bench.succeed(Line("replay", ("bundle",), {"--annotate": "annotation.json"}))
    assert set(bench.harmed()) <= {"old.sh", "bundle/manifest.json"} and not bench.new_files()


def test_keep_last_takes_no_file_beside_the_capture(bench):
    mine(bench, "run.opscope.trimming")
    process = start("run", "-q", "-o", "run.opscope", "--keep-last", "100ms", "--", *host("endless"))
    while not (line := process.stdout.readline()).startswith("done") or float(line.split()[2]) < 2:
        assert line
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert (bench.harmed(), bench.new_files()) == ([], ["run.opscope"])


def test_measured_roofs_replace_no_foreign_file(bench):
    bench.run(["peak"], env={"OPSCOPE_ROOFS": MODEL})
    assert not bench.harmed()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_migrated_script_keeps_its_owner_and_mode(bench):
    os.chown("old.sh", 1234, 4321)
    os.chmod("old.sh", 0o750)
    bench.succeed(LINES["flags migrate"].given("--write"))
    after = os.stat("old.sh")
    assert bench.harmed() == ["old.sh"] and (after.st_uid, after.st_gid, after.st_mode & 0o777) == (1234, 4321, 0o750)


def profile_into(target):
    Path("scratch").mkdir()
    variables = {"LD_PRELOAD": BUILD / "libopscope.so", "GGML_PROFILE": target, "TMPDIR": Path("scratch").absolute()}
    return execute(host("backend"), env=variables)


@pytest.mark.parametrize("target", ["missing/p.json", MODEL])
def test_ggml_profile_keeps_the_capture_if_it_cannot_write_the_profile(bench, target):
    done = profile_into(target)
    assert not bench.harmed()
    (capture,) = Path("scratch").iterdir()
    assert report(capture)["summary"]["op_count"] > 0 and capture.name in done.stderr


def test_ggml_profile_under_run_replaces_no_model(bench):
    bench.run(LINES["run"], env={"GGML_PROFILE": MODEL})
    assert not bench.harmed()


def test_ggml_profile_is_not_said_to_do_nothing_when_it_writes_a_profile(bench):
    command = (assets.stock_llama() / "bin" / "llama-bench", "-m", assets.synthetic_model("tiny"))
    program = (*command, "-p", 0, "-n", 2, "-r", 1, "-t", 1)
    done = bench.succeed(replace(QUIET_RUN, program=program), env={"GGML_PROFILE": "p.txt"})
    assert Path("p.txt").stat().st_size > 0 and "does nothing" not in done.stderr
