"""These run uv for real, so they need a package index or a warm cache."""

import json
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_lambda as lambda_

from duebell_cdk import BundlingError, bundling
from duebell_cdk.bundling import Target, assemble, bundle
from duebell_cdk.user_code import UserCode

pytestmark = pytest.mark.xdist_group("infra")

DEFAULT = Target.of(lambda_.Runtime.PYTHON_3_14, lambda_.Architecture.ARM_64)
THIS_PYTHON = lambda_.Runtime(f"python3.{sys.version_info.minor}", lambda_.RuntimeFamily.PYTHON)
THIS_MACHINE = (
    lambda_.Architecture.ARM_64
    if platform.machine() in ("arm64", "aarch64")
    else lambda_.Architecture.X86_64
)


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "project", {"tasks.py": "app = 1\n"})
    return tmp_path / "project"


@pytest.fixture
def small_pins(tmp_path, monkeypatch):
    """In place of the real ones, which take seconds to copy and compile."""
    write(tmp_path, {"pins.txt": "six==1.17.0\n"})
    monkeypatch.setattr(bundling, "PINS", tmp_path / "pins.txt")
    return tmp_path / "pins.txt"


def write(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def staged(project: Path, outdir: Path) -> Path:
    """The asset that CDK would upload; its name is its hash."""
    app = App(outdir=str(outdir))
    stack = Stack(app, "Test")
    code = bundle(stack, THIS_PYTHON, THIS_MACHINE, UserCode.find(project, "tasks:app"))
    lambda_.Function(stack, "Function", runtime=THIS_PYTHON, handler="tasks.app", code=code)
    app.synth()
    files = json.loads((outdir / "Test.assets.json").read_text())["files"].values()
    (path,) = (file["source"]["path"] for file in files if file["source"]["packaging"] == "zip")
    return outdir / path


def test_python_3_11_gets_wheels_for_its_older_glibc():
    target = Target.of(lambda_.Runtime.PYTHON_3_11, lambda_.Architecture.X86_64)

    assert target == Target("3.11", "x86_64-manylinux_2_17")


def test_the_default_bundle_is_built_for_lambda_and_not_for_this_machine(tmp_path):
    assemble(tmp_path, DEFAULT)

    native = [path.name for path in tmp_path.rglob("*.so")]
    assert native
    assert all(name.endswith(".cpython-314-aarch64-linux-gnu.so") for name in native)
    assert (tmp_path / "duebell_functions/api.py").is_file()
    assert not {"aws_cdk", "duebell_cdk", "typer", "uvicorn"} & {p.name for p in tmp_path.iterdir()}


def test_a_project_root_ships_without_its_clutter(project, tmp_path):
    clutter = [".env", ".git/HEAD", ".venv/x", "env/pyvenv.cfg", "node_modules/x", "cdk.out/x"]
    clutter += ["old.out/cdk.out", "duebell.db", "shop/__pycache__/x.pyc", "tests/x.py", "a/b.csv"]
    wanted = ["shop/mail.py", "shop/tests/kept.py", "shop/letter.html"]
    write(project, dict.fromkeys(clutter + wanted, ""))
    target = project / "build/bundle"
    target.mkdir(parents=True)

    UserCode.find(project, "tasks:app", exclude=["tests/", "**/*.csv"]).copy_to(target)

    shipped = {path.relative_to(target).as_posix() for path in target.rglob("*") if path.is_file()}
    assert shipped == {"tasks.py", *wanted}


@pytest.mark.usefixtures("small_pins")
@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "idna\nDuebell[cdk]>=0.1\n"},
        {"requirements.txt": "-r base.txt\n", "base.txt": "idna\nduebell @ git+file:///nowhere\n"},
        {"pyproject.toml": '[project]\nname="shop"\nversion="1"\ndependencies=["idna","duebell"]'},
    ],
    ids=["by name", "nested, by URL", "pyproject"],
)
def test_requirements_are_installed_but_duebell_is_never_fetched(project, tmp_path, files):
    write(project, files)

    assemble(tmp_path / "out", DEFAULT, UserCode.find(project, "tasks:app"))

    installed = {path.name.partition("-")[0] for path in (tmp_path / "out").glob("*.dist-info")}
    assert installed == {"idna", "six"}


def test_a_conflict_names_the_package_and_the_way_out(project, tmp_path):
    write(project, {"requirements.txt": "pydantic<2\n"})

    with pytest.raises(BundlingError, match=r"(?s)requirements\.txt.*pydantic<2.*--constraint"):
        assemble(tmp_path / "out", DEFAULT, UserCode.find(project, "tasks:app"))


@pytest.mark.usefixtures("small_pins")
def test_code_may_not_shadow_an_installed_package(project, tmp_path):
    write(project, {"duebell.py": ""})

    with pytest.raises(BundlingError, match=r"duebell\.py has the name of an installed package"):
        assemble(tmp_path / "out", DEFAULT, UserCode.find(project, "tasks:app"))


@pytest.mark.usefixtures("small_pins")
def test_a_bundle_too_large_for_lambda_names_its_largest_parts(project, tmp_path, monkeypatch):
    monkeypatch.setattr(bundling, "MAX_BYTES", 4 << 20)
    write(project, {"model.bin": "x" * (5 << 20)})

    with pytest.raises(BundlingError, match=r"Largest: model\.bin \(5 MB\)"):
        staged(project, tmp_path / "cdk.out")


@pytest.mark.usefixtures("small_pins")
def test_files_are_readable_and_load_from_bytecode(project, tmp_path):
    (project / "tasks.py").chmod(0o600)

    asset = staged(project, tmp_path / "cdk.out")

    assert (asset / "tasks.py").stat().st_mode & 0o777 == 0o644
    (asset / "tasks.py").write_text("app = 'from the source'\n")
    command = [sys.executable, "-E", "-c", "import tasks; print(tasks.app)"]
    assert subprocess.check_output(command, cwd=asset, text=True) == "1\n"


def test_the_asset_changes_with_each_input_and_only_then(
    project, tmp_path, small_pins, monkeypatch
):
    write(tmp_path, {"library/stand_in/__init__.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "library")
    monkeypatch.setattr(bundling, "PACKAGES", ("stand_in",))
    write(project, {"requirements.txt": "-r ../base.txt\n", "../base.txt": ""})
    assets = [staged(project, project / "first.out").name]
    assert staged(project, project / "second.out").name == assets[0]

    for name, text in {
        "project/tasks.py": "app = 2\n",
        "base.txt": "idna\n",
        small_pins.name: "six==1.16.0\n",
        "library/stand_in/__init__.py": "changed = True\n",
    }.items():
        write(tmp_path, {name: text})
        assets.append(staged(project, tmp_path / f"{len(assets)}.out").name)

    assert len(set(assets)) == len(assets)
