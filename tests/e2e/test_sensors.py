"""Energy, clocks and throttling, from synthetic sensors behind NVML's and RAPL's real interfaces."""

import shutil
import threading
import time
from pathlib import Path

import pytest
from test_attach_container import needs_namespaces
from test_cuda import fake_driver
from test_export import export, perfetto_slices

from scripts.hosts import compile_host, compile_library
from support import OPSCOPE, driver, execute, host, llama, opscope, query, record, report

USED = "GPU 1 (Synthetic 300)"
RUNS = 700


def with_nvml():
    """Copies, since opscope goes by the names of the files that a program has mapped."""
    Path("driver").mkdir(exist_ok=True)
    shutil.copy(compile_library("fake_nvml"), "driver/libnvidia-ml.so.1")
    shutil.copy(fake_driver()["LD_LIBRARY_PATH"] / "libcuda.so.1", "driver/libcuda.so.1")
    return {"LD_LIBRARY_PATH": Path("driver").absolute()}


def profile(*flags, runs=RUNS, is_listed=True, **variables):
    program = compile_host("fake_cuda_host", llama(), ("-rdynamic", "-ldl"))
    files = {"FAKE_NVML_LOG": Path("energy").absolute()} | (
        {"FAKE_NVML_PID": Path("pid").absolute()} if is_listed else {}
    )
    record(
        ["sh", "-c", f"echo $$ > pid; exec {program} graphs {runs}"],
        "run.opscope",
        *flags,
        env=with_nvml() | files | variables,
    )
    return report("run.opscope", "--power")


def test_energy_comes_from_the_power_alone_and_readings_are_on_the_timeline():
    result = profile()
    (sensor,), (phase,) = result["sensors"], result["power"]
    # Reading the counter of energy would stall a real GPU's launches.
    assert set(Path("energy").read_text().split()) == {"power"}
    assert sensor["joules"] == pytest.approx(300 * sensor["measured_ns"] / 1e9, rel=0.01)
    assert (sensor["sensor"], sensor["clock_mhz"], sensor["max_celsius"]) == (USED, pytest.approx(1800), 75)
    assert (sensor["max_used_bytes"], sensor["throttled_share"]) == (300 << 20, 0)
    (compute,) = (row for row in result["phases"] if row["name"] == "compute")
    assert phase["joules"] == pytest.approx(300 * compute["total_ns"] / 1e9, rel=0.03)
    assert "throttled" not in {finding["id"] for finding in result["findings"]}
    series = {row["name"]: row["value"] for row in query("run.opscope", "SELECT name, value FROM counters")}
    assert (series["GPU 1 watts"], series["GPU 1 memory clock MHz"]) == (300, 5000)
    assert "GPU 1 clock MHz" in perfetto_slices(export(Path("run.opscope"), "perfetto"))[2]


@pytest.mark.parametrize(("reasons", "cause"), [(0x4, "its power limit"), (0x28, "heat"), (0x2, None)])
def test_a_clock_at_half_is_a_finding_unless_the_user_has_set_it(reasons, cause):
    result = profile(FAKE_NVML_REASONS=reasons)
    found = [finding for finding in result["findings"] if finding["id"] == "throttled"]
    assert len(found) == bool(cause)
    for finding in found:
        assert f"{USED} was held to 900 of 1,800 MHz by {cause}," in finding["text"]
        (sensor,), (parts,) = result["sensors"], report("run.opscope", "--time")["token_time"]
        assert sensor["throttled_by"] == cause and 0.5 < sensor["throttled_share"] < 1
        assert finding["cost_ns"] == pytest.approx(
            RUNS * parts["device_busy_ns"] * sensor["throttled_share"] / 2, rel=0.1
        )


def test_without_a_list_of_processes_all_gpus_are_shown():
    result = profile(is_listed=False, FAKE_NVML_REASONS=4)
    assert [row["watts"] for row in result["power"]] == pytest.approx([50, 300], rel=0.01)
    assert "did not say which GPUs" in opscope("report", "run.opscope").stdout
    assert "throttled" not in {finding["id"] for finding in result["findings"]}


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_broken_nvml_costs_only_its_readings(fault):
    result = profile(runs=200, FAKE_NVML_FAULT=fault)
    assert result["summary"]["graph_count"] == 200 and result["summary"]["complete"] and result["power"] == []


def test_nvml_is_left_alone_if_the_program_has_no_gpu_or_the_user_says_so():
    profile("--no-sensors", runs=200)
    record(host("backend", graphs=20000), env=with_nvml() | {"FAKE_NVML_LOG": Path("energy").absolute()})
    assert not Path("energy").exists()


@needs_namespaces
def test_a_processors_counter_gives_joules_a_token_although_it_wraps():
    watts, range_uj = 40, 30_000_000
    for number, name in enumerate(["package-0", "psys"]):
        zone = Path(f"class/powercap/intel-rapl:{number}")
        zone.mkdir(parents=True)
        for file, text in {"name": name, "max_energy_range_uj": range_uj, "energy_uj": 0}.items():
            (zone / file).write_text(f"{text}\n")
    done = threading.Event()

    def count():
        while not done.wait(0.002):
            Path("next").write_text(f"{int(time.monotonic() * watts * 1e6) % range_uj}\n")
            Path("next").replace("class/powercap/intel-rapl:0/energy_uj")

    counter = threading.Thread(target=count)
    counter.start()
    machine = ["bwrap", "--dev-bind", "/", "/", "--bind", Path("class").absolute(), "/sys/class"]
    try:
        execute([*machine, OPSCOPE, "run", "-q", "-o", "run.opscope", "--", *driver("135M", "threads=1")], "d 60\n")
    finally:
        done.set()
        counter.join()
    result = report()
    (row,), (decode,) = result["power"], (phase for phase in result["phases"] if phase["name"] == "decode")
    assert row["sensor"] == "CPU package 0"
    assert row["joules_per_token"] == pytest.approx(watts / decode["tokens_per_second"], rel=0.1)
