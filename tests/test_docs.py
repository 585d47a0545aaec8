"""The examples in the README and the docs run, and their links and names are real."""

import re
import runpy
import shlex
import shutil

import pytest

import rmab_fast as rf
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_examples_run(page, python, tmp_path):
    """In order, as one script. A block fenced with `notest` needs what CI lacks."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = ["import subprocess as _subprocess, sys as _sys"]
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            script.append(code)
        for line in re.findall(r"^rmab (.*)", code.replace("\\\n", " "), re.M):
            arguments = ["-m", "rmab_fast", *shlex.split(line, comments=True)]
            script.append(f"_subprocess.run([_sys.executable, *{arguments}], check=True)")
    if len(script) > 1:
        (tmp_path / "page.py").write_text("\n".join(script))
        done = python("page.py")
        assert done.returncode == 0, done.stderr


@each_page
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_reference_is_current_and_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert runpy.run_path(ROOT / "docs" / "reference.py")["reference"]() == reference
    assert [name for name in rf.__all__ if not re.search(rf"`{name}\b", reference)] == []
    assert all(getattr(rf, name).__doc__ for name in rf.__all__)


def test_a_study_names_every_setting_that_it_takes():
    with pytest.raises(rf.InputError) as refusal:
        rf.Study(nonsense=1)
    valid = str(refusal.value).partition("Valid choices: ")[2].split(", ")
    assert len(valid) > 20
    assert [name for name in valid if f"`{name}`" not in rf.Study.__doc__] == []


def test_the_readmes_first_result_is_what_its_program_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readme, names = (ROOT / "README.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], names)
    table = names["run"].to_pandas().sort_values("design")
    bias = table.query("metric == 'bias' and arm == 1").estimate
    regret = table.query("metric == 'pseudo_regret'").estimate
    assert (
        "from {:.2f} to {:.2f}, and the regret from {:.0f} to {:.0f}.".format(*bias, *regret)
        in readme
    )
