"""These run uv for real, so they need a package index or a warm cache."""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import botocore.session
import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_lambda as lambda_
from botocore.loaders import Loader
from uv import find_uv_bin

from duebell_cdk import BundlingError
from duebell_cdk.bundle import build, requirements
from duebell_cdk.bundle.build import Target, assemble, bundle, compile_bytecode, slim
from duebell_cdk.bundle.user_code import UserCode

pytestmark = pytest.mark.xdist_group("infra")

DEFAULT = Target.of(lambda_.Runtime.PYTHON_3_14, lambda_.Architecture.ARM_64)
THIS_PYTHON = lambda_.Runtime(f"python3.{sys.version_info.minor}", lambda_.RuntimeFamily.PYTHON)
THIS_MACHINE = (
    lambda_.Architecture.ARM_64
    if platform.machine() in ("arm64", "aarch64")
    else lambda_.Architecture.X86_64
)
SITE = Path(botocore.__file__).parents[1]
PROJECT = '[project]\nname="shop"\nversion="1"\ndependencies=["idna","duebell"]'


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "project", {"tasks.py": "app = 1\n"})
    return tmp_path / "project"


@pytest.fixture
def small_pins(tmp_path, monkeypatch):
    """In place of the real ones, which take seconds to copy and compile."""
    write(tmp_path, {"pins.txt": "prometheus-client==0.22.0\n"})
    for module in (build, requirements):
        monkeypatch.setattr(module, "PINS", tmp_path / "pins.txt")
    return tmp_path / "pins.txt"


def write(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def installed(project: Path, files: dict[str, str]) -> dict[str, str]:
    """The version of each package in the bundle of a project with these files."""
    write(project, files)
    assemble(project.parent / "out", DEFAULT, UserCode.find(project, "tasks:app"))
    return dict(path.stem.split("-") for path in (project.parent / "out").glob("*.dist-info"))


def without_help(model):
    def keep(pairs):
        return {k: v for k, v in pairs if k != "documentation" or not isinstance(v, str)}

    return json.loads(json.dumps(model), object_pairs_hook=keep)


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


def test_slimming_leaves_a_service_all_but_its_help_text(tmp_path):
    services = {"botocore": ["apigateway", "s3", "sqs"], "boto3": ["s3"]}
    for package, names in services.items():
        for name in names:
            shutil.copytree(SITE / package / "data" / name, tmp_path / package / "data" / name)
    size = sum(path.stat().st_size for path in tmp_path.rglob("*.json*"))

    slim(tmp_path)

    assert sum(path.stat().st_size for path in tmp_path.rglob("*.json*")) < size / 2
    before, after = (
        Loader([root / "botocore/data", root / "boto3/data"], include_default_search_paths=False)
        for root in (SITE, tmp_path)
    )
    models = [
        (name, kind) for name in services["botocore"] for kind in ("service-2", "paginators-1")
    ]
    for model in [*models, ("s3", "waiters-2"), ("s3", "resources-1")]:
        expected = before.load_service_model(*model)
        assert without_help(after.load_service_model(*model)) == without_help(expected)
    session = botocore.session.Session()
    session.get_component("data_loader").search_paths.insert(0, tmp_path / "botocore/data")
    assert "SSECustomerKeyMD5" in str(session.create_client("s3").put_object.__doc__)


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
        {"requirements.txt": "idna\nDuebell[cdk]>=0.1\naws-cdk-lib==2.257.0\n"},
        {"requirements.txt": "-r base.txt\n", "base.txt": "idna\nduebell @ git+file:///nowhere\n"},
        {"requirements.txt": "idna\n-e git+file:///nowhere/duebell.git@v1#egg=duebell\n"},
        {
            "requirements.txt": "idna\n-e ../vendored\n",
            "../vendored/pyproject.toml": '[project]\nname="duebell"',
        },
        {"pyproject.toml": PROJECT},
    ],
    ids=["by name", "nested, by URL", "editable URL", "editable path", "pyproject"],
)
def test_requirements_are_installed_but_duebell_is_never_fetched(project, files):
    versions = installed(project, files)

    assert set(versions) == {"idna", "prometheus_client"}
    assert versions["prometheus_client"] == "0.22.0", "the pin holds where there is a choice"


@pytest.mark.usefixtures("small_pins")
def test_the_lock_beside_a_pyproject_wins_over_the_pins(project):
    locked = {"idna": "3.7", "prometheus_client": "0.21.0"}
    lock = "".join(f'[[package]]\nname="{n}"\nversion="{v}"\n' for n, v in locked.items())

    assert installed(project, {"pyproject.toml": PROJECT, "uv.lock": lock}) == locked


@pytest.mark.usefixtures("small_pins")
def test_an_extra_of_duebell_brings_its_packages(project):
    assert "opentelemetry_api" in installed(project, {"requirements.txt": "duebell[otel]"})


@pytest.mark.usefixtures("small_pins")
def test_a_wrong_hash_stops_the_bundle(project):
    with pytest.raises(BundlingError, match=r"(?s)Hash mismatch.*idna"):
        installed(project, {"requirements.txt": f"idna==3.7 --hash=sha256:{'0' * 64}"})


@pytest.mark.long
def test_a_lock_with_hashes_and_older_versions_is_installed_as_it_is(project):
    locked = {
        "aws_lambda_powertools": "3.35.0",
        "boto3": "1.43.103",
        "croniter": "6.2.4",
        "holidays": "0.105",
        "msgspec": "0.23.0",
        "pydantic": "2.13.5",
        "standardwebhooks": "1.1.0",
    }
    lock = subprocess.check_output(
        [find_uv_bin(), "pip", "compile", "-", "--generate-hashes", "--python-version", "3.14"],
        input="".join(f"{name}=={version}\n" for name, version in locked.items()),
        text=True,
    )

    versions = installed(project, {"requirements.txt": f"--require-hashes\n{lock}duebell==0.1.0"})

    assert locked.items() <= versions.items()
    assert "prometheus_client" in versions, "what the lock lacks is added"


@pytest.mark.long
def test_celery_and_aioboto3_get_the_older_versions_that_they_need(project):
    versions = installed(project, {"requirements.txt": "celery==5.7.0\naioboto3==15.5.0\n"})

    assert versions["boto3"].startswith("1.40.")
    assert versions["python_dateutil"].startswith("2.")
    assert f"pydantic=={versions['pydantic']}\n" in requirements.PINS.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pydantic<2", r"(?s)requirements\.txt.*pydantic<2.*Duebell needs pydantic<3,>=2"),
        ("duebell[djagno]", r"requirements\.txt: Duebell has no extra 'djagno'; use one of al"),
    ],
)
def test_requirements_that_cannot_be_met_name_the_cause_and_the_way_out(project, text, message):
    with pytest.raises(BundlingError, match=message):
        installed(project, {"requirements.txt": text})


@pytest.mark.usefixtures("small_pins")
def test_code_may_not_shadow_an_installed_package(project, tmp_path):
    write(project, {"duebell.py": ""})

    with pytest.raises(BundlingError, match=r"duebell\.py has the name of an installed package"):
        assemble(tmp_path / "out", DEFAULT, UserCode.find(project, "tasks:app"))


@pytest.mark.usefixtures("small_pins")
def test_a_bundle_too_large_for_lambda_names_its_largest_parts(project, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "MAX_BYTES", 8 << 20)
    write(project, {"model.bin": "x" * (9 << 20)})

    with pytest.raises(BundlingError, match=r"Largest: model\.bin \(9 MB\)"):
        staged(project, tmp_path / "cdk.out")


@pytest.mark.usefixtures("small_pins")
def test_files_are_readable_and_load_from_bytecode(project, tmp_path):
    (project / "tasks.py").chmod(0o600)

    asset = staged(project, tmp_path / "cdk.out")

    assert (asset / "tasks.py").stat().st_mode & 0o777 == 0o644
    (asset / "tasks.py").write_text("app = 'from the source'\n")
    command = [sys.executable, "-E", "-c", "import tasks; print(tasks.app)"]
    assert subprocess.check_output(command, cwd=asset, text=True) == "1\n"


@pytest.mark.parametrize("lazy", [True, False])
def test_countries_are_compiled_only_if_holidays_imports_them_all(tmp_path, lazy):
    init = (SITE / "holidays/countries/__init__.py").read_text() if lazy else "from . import peru"
    if lazy and "TYPE_CHECKING" not in init:
        pytest.skip("this version of holidays imports every country")
    root = tmp_path / "a (bundle)"
    always = ["shop/duebell/cli/x.py", "duebell/engine/x.py"]
    countries = {"holidays/countries/__init__.py": init, "holidays/countries/peru.py": ""}
    write(
        root, dict.fromkeys([*always, "duebell/cli/x.py", "duebell/convert/x.py"], "") | countries
    )

    compile_bytecode(root, Target.of(THIS_PYTHON, THIS_MACHINE))

    compiled = {path.parent.relative_to(root).as_posix() for path in root.rglob("__pycache__")}
    expected = {"shop/duebell/cli", "duebell/engine"}
    assert compiled == (expected if lazy else expected | {"holidays/countries"})


def test_the_asset_changes_with_each_input_and_only_then(
    project, tmp_path, small_pins, monkeypatch
):
    write(tmp_path, {"library/stand_in/__init__.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "library")
    monkeypatch.setattr(build, "PACKAGES", ("stand_in",))
    write(project, {"requirements.txt": "-r ../base.txt\n", "../base.txt": ""})
    assets = [staged(project, project / "first.out").name]
    assert staged(project, project / "second.out").name == assets[0]

    for name, text in {
        "project/tasks.py": "app = 2\n",
        "base.txt": "idna\n",
        small_pins.name: "prometheus-client==0.21.0\n",
        "library/stand_in/__init__.py": "changed = True\n",
    }.items():
        write(tmp_path, {name: text})
        assets.append(staged(project, tmp_path / f"{len(assets)}.out").name)

    assert len(set(assets)) == len(assets)
