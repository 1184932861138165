"""opscope as users get it."""

from pathlib import Path

import pytest

from support import BUILD, SANITIZED, execute, host, op_counts, opscope, report


@pytest.mark.skipif(SANITIZED, reason="a sanitized build is not packaged")
@pytest.mark.parametrize("way", ["cmake", "deb"])
def test_an_installed_copy_finds_its_recorder_and_profiles(way):
    prefix = Path("root/usr").resolve()
    if way == "cmake":
        execute(["cmake", "--install", BUILD, "--prefix", prefix])
    else:
        execute(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd()])
        execute(["dpkg-deb", "--extract", next(Path().glob("opscope_*.deb")), "root"])
    preload = execute([prefix / "bin/opscope", "run", "-q", "--", "printenv", "LD_PRELOAD"]).stdout
    assert preload.startswith(str(prefix))
    execute([prefix / "bin/opscope", "run", "-o", "run.opscope", "--", *host("direct")])
    assert op_counts(report()) == {"ADD": 200}
    page = execute(["man", "--warnings", "-l", prefix / "share/man/man1/opscope.1.gz"])
    assert "--phase" in page.stdout and page.stderr == ""
    assert (prefix / "share/bash-completion/completions/opscope").exists()


def test_help_has_examples():
    for command in ([], ["run"], ["report"]):
        assert "Examples:" in opscope(*command, "--help").stdout


@pytest.mark.parametrize("line, expected", [("repo", "report"), ("report x --by la", "layer"), ("run --gp", "--gpu")])
def test_shells_complete(line, expected):
    for shell in ("bash", "fish", "zsh"):
        Path(shell).write_text(opscope("completions", shell).stdout)
    script = f"source ./bash; COMP_WORDS=(opscope {line}); COMP_CWORD={len(line.split())}; _opscope"
    script += '; echo "${COMPREPLY[@]}"'
    assert execute(["bash", "-c", script]).stdout.split() == [expected]
    assert execute(["fish", "-c", f"source ./fish; complete -C 'opscope {line}'"]).stdout.split()[0] == expected
    execute(["zsh", "-n", "zsh"])
