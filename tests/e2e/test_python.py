"""The Python package: its tables, its pages, and recording the process that imports it."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from pages import make_page

import opscope as package
from scripts import assets, newest_llama
from support import FIXTURES, SANITIZED, by_name, execute, op_counts, opscope, query, record, report

SERVER = FIXTURES / "cuda-server-draft.opscope"
CPU = FIXTURES / "cpu-moe.opscope"


@pytest.mark.parametrize(
    "name", ["cpu-moe.opscope", "cuda-server-draft.opscope", "lazy-image.opscope", "diffusion.opscope"]
)
def test_every_table_equals_the_json_report(name):
    path = shutil.copy(FIXTURES / name, ".")
    expected = report(path, "--all") | report(path)
    for side_file in Path().glob(f"{name}.*"):
        side_file.unlink()
    run = package.open(path)
    tables = {key: rows for key, rows in expected.items() if isinstance(rows, list)}
    assert set(run.tables) == set(tables) and run.summary == expected["summary"]
    for key, rows in tables.items():
        table = run.table(key)
        assert table == rows and table.to_arrow().to_pylist() == rows, key
        assert table.to_pandas().shape == (len(rows), len(table.columns))
    assert [it.name for it in Path().iterdir()] == [name]


def test_filters_groupings_and_sql_are_the_commands(monkeypatch):
    terminal = {"COLUMNS": "120", "LC_ALL": "C.UTF-8"}
    for name, value in terminal.items():
        monkeypatch.setenv(name, value)
    run = package.open(CPU, phase=["decode"], name="*ffn*", start="1ms")
    filters = ("--phase", "decode", "--name", "*ffn*", "--from", "1ms")
    assert run.table("rows", by="layer", top=2) == report(CPU, *filters, "--by", "layer", "--top", 2)["rows"]
    assert run.table("rows") == report(CPU, *filters)["rows"] != report(CPU)["rows"]
    assert str(run) == opscope("report", CPU, *filters, env=terminal).stdout
    sql = "SELECT layer, sum(total_ns) AS ns FROM ops GROUP BY 1"
    assert package.open(CPU).query("-- a comment\n" + sql) == query(CPU, sql)


def test_a_capture_that_has_grown_is_read_again():
    shutil.copy(CPU, "-run.opscope")
    run = package.open("-run.opscope")
    run.table("rows")[0]["name"] = "changed by the caller"
    assert run.table("rows") == report(CPU)["rows"]
    shutil.copy(SERVER, "./-run.opscope")
    assert run.table("rows") == report(SERVER)["rows"]


def test_errors_name_their_cause():
    with pytest.raises(package.Error, match="missing.opscope.*No such file"):
        package.open("missing.opscope")
    with pytest.raises(KeyError, match="no table 'row'.* rows"):
        package.open(shutil.copy(CPU, ".")).table("row")
    with pytest.raises(package.Error, match="layre"):
        package.open(CPU).table("rows", by="layre")
    with pytest.raises(package.Error, match="same filters"):
        package.diff(package.open(CPU, phase="decode"), CPU)


def test_a_diff_equals_the_commands():
    a, b = FIXTURES / "cuda-sampled.opscope", FIXTURES / "cuda-exact.opscope"
    done = opscope("diff", a, b, "--fail-above", "3%", "--phase", "decode", "--format", "json", check=False)
    change = package.diff(package.open(a), [b], fail_above="3%", phase="decode")
    assert change.report == json.loads(done.stdout) and change.failed == (done.returncode == 1)
    assert change.table("rows") == change.report["rows"] and "MUL_MAT" in str(change)


@pytest.mark.parametrize("shown", [lambda: package.open(SERVER), lambda: package.diff(CPU, CPU)], ids=["run", "diff"])
def test_the_page_works_inside_a_notebooks_output(open_tab, shown):
    notebook = Path("notebook.html").resolve()
    notebook.write_text(f"<!doctype html><meta charset=utf-8><h1>A notebook</h1>{shown()._repr_html_()}")
    tab = open_tab(make_page(CPU))
    tab.opened.add(notebook.as_uri())
    tab.page.goto(notebook.as_uri())
    frame = tab.page.frame_locator("iframe")
    frame.locator("main[data-view]").wait_for()
    for title in frame.locator(".navigation nav a").all_text_contents():
        frame.locator(f'.navigation nav a:text-is("{title}")').click()
        frame.locator(f'main[data-view="{title.lower()}"]').wait_for()


def test_a_table_shows_names_as_text():
    assert "<td>&lt;img src=x&gt;</td>" in package.Table([{"name": "<img src=x>"}])._repr_html_()


PRELUDE = """
import opscope
def load():
    import llama_cpp
    return llama_cpp.Llama("{model}", n_threads=1, n_threads_batch=1, verbose=False)
def generate(llm, prompt=8, tokens=20):
    llm.reset()
    llm.eval(range(10, 10 + prompt))
    for _ in range(tokens):
        llm.eval([llm.sample(temp=0)])
    print(list(llm.input_ids[: llm.n_tokens]))
"""


def python(code, runner=execute):
    variables = newest_llama.python_bindings()
    variables["PYTHONPATH"] += f":{assets.REPOSITORY / 'python'}"
    Path("script.py").write_text(PRELUDE.format(model=assets.synthetic_model("tiny")) + textwrap.dedent(code))
    return runner([sys.executable, "script.py"], env=variables)


def tokens_by_phase(capture):
    return {row["name"]: row["tokens"] for row in report(capture)["phases"] if row["tokens"]}


in_process = pytest.mark.skipif(SANITIZED, reason="a sanitized recorder cannot be loaded late")


@in_process
@pytest.mark.parametrize("loaded", ["before", "within"])
def test_record_profiles_llama_cpp_python_as_run_does(loaded):
    expected = python("generate(load())", record).stdout
    done = python(f"""
        llm = load() if {loaded == "before"} else None
        with opscope.record("own.opscope", peak=False) as run:
            generate(llm or load())
        assert run.summary["graph_count"] == 21
        generate(load())
    """)
    assert done.stdout == 2 * expected and done.stderr == ""
    result = report("own.opscope")
    assert op_counts(result) == op_counts(report()) and result["summary"]["complete"]
    assert tokens_by_phase("own.opscope") == {"prefill": 8, "decode": 20}
    assert result["contexts"][0]["model"] == report()["contexts"][0]["model"]


@in_process
def test_record_works_again_and_again_and_leaves_the_process_as_it_was():
    python("""
        import os, signal
        llm = load()
        state = lambda: (os.listdir("/proc/self/task"), os.listdir("/proc/self/fd"), signal.pthread_sigmask(0, []))
        generate(llm)
        before = state()
        for tokens in (3, 4, 5):
            try:
                with opscope.record(f"{tokens}.opscope", peak=False):
                    generate(llm, tokens=tokens)
                    raise ZeroDivisionError
            except ZeroDivisionError:
                generate(llm)
            assert state() == before
    """)
    assert [tokens_by_phase(f"{tokens}.opscope")["decode"] for tokens in (3, 4, 5)] == [3, 4, 5]


@in_process
def test_record_refuses_a_users_file_and_a_second_recording():
    Path("notes.txt").write_text("mine")
    done = python("""
        llm = load()
        def refused(*arguments):
            try:
                with opscope.record(*arguments):
                    pass
            except opscope.Error as error:
                print(error)
        refused("notes.txt")
        with opscope.record("own.opscope") as run:
            refused("own.opscope")
            generate(llm)
    """)
    assert "notes.txt exists" in done.stdout and "being recorded already" in done.stdout
    assert Path("notes.txt").read_text() == "mine" and tokens_by_phase("own.opscope")["decode"] == 20
    assert report("own.opscope", "--roofline")["roofs"]


@in_process
def test_a_forked_child_may_leave_the_block_and_phases_that_overlap_are_named():
    done = python("""
        import os, sys
        llm = load()
        with opscope.record("own.opscope", peak=False):
            if (child := os.fork()) == 0:
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
            first, second = opscope.phase("first"), opscope.phase("second")
            first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
            generate(llm)
            second.__exit__(None, None, None)
    """)
    assert tokens_by_phase("own.opscope")["decode"] == 20 and report("own.opscope")["summary"]["complete"]
    assert done.stderr.count("overlaps") == 1 and "'first'" in done.stderr


MARKED = """
with opscope.phase("short"):
    generate(llm, tokens=2)
with opscope.phase("long é"):
    generate(llm, tokens=9)
"""


@pytest.mark.parametrize("way", ["run", pytest.param("record", marks=in_process), "unrecorded"])
def test_phases_are_marked(way):
    if way == "unrecorded":
        assert python("llm = load()" + MARKED).stdout.count("\n") == 2
        return
    if way == "run":
        python("llm = load()" + MARKED, record)
    else:
        python('llm = load()\nwith opscope.record("run.opscope", peak=False):' + textwrap.indent(MARKED, "    "))
    phases = by_name(report()["marked_phases"])
    assert (phases["short"]["graphs"], phases["long é"]["graphs"]) == (3, 10)
