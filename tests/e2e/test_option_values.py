"""An empty, misspelt or overflowing value is an error before anything runs, for every option that `--help` lists."""

import pytest
from command_table import LINES, assert_none, bench_fixture, value_options  # noqa: F401

from support import OPSCOPE, execute

WITH_VALUES = [name for name, line in LINES.items() if value_options(line.command)]
HUGE = str(2**64)
COUNT_FROM_THE_END = ("--from", "--until", "--to")

# By the name that the help gives the value.
BAD_VALUES = {
    "N": [HUGE, "-1", "1e30", "3x"],
    "TIME": [f"{HUGE}s", "9999999h", "-9999999h", "1e999", "-1s", "nan", "3x"],
    "PERCENT": ["1e999%", "-1%", "nan", "3x"],
    "NAME=AMOUNT": ["wall=1e999s", "peak_memory=1e999GiB", "wall=nan", "wall=3x", "wall=", "=1"],
    "ERROR=N": ["mae=1e999", "mae=nan", "mae=3x", "mae=", "mea=1"],
    "psnr=DB": ["psnr=1e999", "psnr=nan", "psnr=3x", "psnr=", "pnsr=1"],
    "ROOF": ["CPU:memory=1e999", "CPU:memory=nan", "CPU:memory=", "CPU:memroy=40"],
    "HOST:PORT": [HUGE, "65536", "0", "-1", "3x", ":9464", "::1:9464", "127.0.0.1:", "127.0.0.1"],
    "VERSION": [f"0.{HUGE}.0", "0.x"],
    "STEP=SIZES": [f"apply={HUGE}", "apply=", "aply=4"],
}


def takes(name, option):
    return option in [it.name for it in value_options(LINES[name].command)]


@pytest.mark.parametrize("name", WITH_VALUES)
def test_an_empty_value_is_an_error(bench, name):
    """As from a variable that is not set. The manual gives an empty value a meaning for no option."""
    line = LINES[name]
    faults = []
    for option in value_options(line.command):
        faults += bench.faults_of_refusal(line.given(option.name, ""), option.name)
    assert_none(faults)


@pytest.mark.parametrize("name", WITH_VALUES)
def test_an_empty_value_after_an_equals_sign_does_not_take_the_next_word(bench, name):
    line = LINES[name]
    faults = []
    for option in value_options(line.command):
        # The next word would be a good value for an output, a pattern or a name.
        words = line.given(option.name, "word").words()
        words[words.index(option.name)] += "="
        faults += bench.faults_of_refusal(words, option.name)
    assert_none(faults)


@pytest.mark.parametrize("name", WITH_VALUES)
def test_a_number_that_overflows_or_a_misspelt_choice_is_an_error(bench, name):
    line = LINES[name]
    faults = []
    for option in value_options(line.command):
        # A program may mark phases of its own, so --phase has a test of its own.
        misspelt = [option.choices[0] + "x"] if option.choices and option.name != "--phase" else []
        for value in BAD_VALUES.get(option.value, misspelt):
            if value != "-1s" or option.name not in COUNT_FROM_THE_END:
                faults += bench.faults_of_refusal(line.given(option.name, value))
    assert_none(faults)


@pytest.mark.parametrize("count", [2**31, 2**32 - 1, 2**32 + 1])
def test_diff_refuses_more_runs_than_it_can_count(bench, count):
    assert_none(bench.faults_of_refusal(["diff", "--run", count, "touch ran; false", "false"], "--run"))


def test_attach_takes_no_empty_duration_for_an_endless_one(bench):
    done = execute(["timeout", "-s", "INT", 120, OPSCOPE, "attach", bench.pid(), ""], check=False)
    assert done.returncode == 2 and not bench.new_files()


@pytest.mark.parametrize(
    "name", [it for it in LINES if takes(it, "--phase") and LINES[it].inputs[:1] == ("a.opscope",)]
)
@pytest.mark.parametrize("phases", ["decod", "decode,prefil"])
def test_a_misspelt_phase_is_an_error_where_a_file_is_read(bench, name, phases):
    bench.succeed(LINES[name].given("--phase", "decode"))
    bench.restore()
    wrong = phases.split(",")[-1]
    assert_none(bench.faults_of_refusal(LINES[name].given("--phase", phases), f"'{wrong}'"))


@pytest.mark.parametrize("name", ["run", "attach", "diff --run"])
def test_a_misspelt_phase_is_told_where_a_program_is_recorded(bench, name):
    """Only the recording shows which phases a program marks, and `run` ends with the program's status."""
    done = bench.run(LINES[name].given("--phase", "decod"))
    assert "'decod'" in done.stderr and (done.returncode == 2 or name == "run")
