"""What a survey finds in a project, and where it lets each test run."""

import shutil
from pathlib import Path

import pytest

from ci_tool.survey import collection, obstacles
from ci_tool.survey.imports import imports_in
from ci_tool.survey.output import describe
from harness.git import Checkout

PIN = "flashinfer-python==0.6.0\n"
TEST = "\ndef test_it(): ...\n"
USES_IT = f"import flashinfer{TEST}"
ENGINE = {"requirements.txt": PIN, "engine/__init__.py": "", "engine/attention.py": "import flashinfer"}
COMPILES = {"setup.py": "setup(ext_modules=[CUDAExtension('engine._C', ['a.cu'])])"}


def names(paths):
    return [str(path) for path in paths]


@pytest.mark.parametrize(
    ("text", "imports"),
    [
        ("import a.b as c, d  # e", [("a.b", (), True), ("d", (), True)]),
        ("from .a import (\n  b,  # (c)\n  d as e,\n)", [(".a", ("b", "d"), True)]),
        ("from a import b, \\\n  c; x = 1\r\n", [("a", ("b", "c"), True)]),
        ("try:\n    from a import *", [("a", ("*",), False)]),
        ("a = pytest.importorskip('a.b')", [("a.b", (), False)]),
        ("# import a\nimportant = 1\nimport the module first", []),
    ],
)
def test_the_imports_in_a_text(text, imports):
    assert list(imports_in(text)) == imports


@pytest.mark.parametrize(
    ("files", "is_chosen"),
    [
        ({"tests/test_a.py": USES_IT}, True),
        ({"tests/test_a.py": f"from engine.attention import attend{TEST}"}, True),
        ({"tests/test_a.py": f"from engine import run{TEST}", "engine/__init__.py": "from . import attention"}, True),
        ({"tests/test_a.py": f"import helper{TEST}", "tests/helper.py": "import engine.attention"}, True),
        ({"tests/test_a.py": TEST, "conftest.py": "from flashinfer import rope"}, True),
        ({"tests/test_a.py": f"sys.path.append(X)\nimport ops{TEST}", "kernels/ops.py": "import flashinfer"}, True),
        ({"tests/a_check.py": USES_IT, "pytest.ini": "[pytest]\npython_files = *_check.py"}, True),
        ({"examples/test_a.py": USES_IT, "pyproject.toml": "[tool.pytest.ini_options]\ntestpaths = ['ex*']"}, True),
        ({"tests/test_a.py": f"from engine import text  # flashinfer{TEST}", "engine/text.py": ""}, False),
        ({"tests/test_a.py": f"from .flashinfer import a{TEST}", "tests/flashinfer.py": ""}, False),
        ({"tests/test_helpers.py": "import flashinfer"}, False),
        ({"examples/test_a.py": USES_IT}, False),
        ({"tests/test_a.py": USES_IT, "setup.cfg": "[tool:pytest]\ntestpaths = other"}, False),
        ({"env/test_a.py": USES_IT, "env/pyvenv.cfg": ""}, False),
        ({"build/test_a.py": USES_IT}, False),
        ({"libs/other/test_a.py": USES_IT, "libs/other/.git": ""}, False),
        ({"flashinfer/tests/test_a.py": USES_IT, "flashinfer/__init__.py": "", "flashinfer/_build_meta.py": ""}, False),
        ({"tests/test_a[1].py": USES_IT}, False),
    ],
)
def test_which_tests_use_flashinfer(survey, files, is_chosen):
    found = survey(ENGINE | files)
    assert (found.on_cpu is not None, found.obstacles) == (is_chosen, {})


def test_what_git_ignores_is_not_the_projects(survey, tmp_path):
    Checkout(tmp_path)
    ignored = {".gitignore": "scratch/\ntest_mine.py", "scratch/a.py": USES_IT, "tests/test_mine.py": USES_IT}
    found = survey(ENGINE | ignored | {"tests/test_a.py": USES_IT})
    assert names(found.on_cpu.suites) == ["tests/test_a.py"]
    assert names(found.impact_paths) == ["engine", "tests"]


def test_of_many_tests_only_the_nearest_are_chosen(survey, monkeypatch):
    files = ENGINE | {
        "engine/server.py": "from . import attention",
        "tests/test_direct.py": USES_IT,
        "tests/test_named.py": f"from engine.server import has_flashinfer{TEST}",
        "tests/test_wrapper.py": f"import engine.attention{TEST}",
        "tests/test_far.py": f"import engine.server{TEST}",
    }
    for limit, stems in {4: "direct far named wrapper", 3: "direct named wrapper", 2: "direct named"}.items():
        monkeypatch.setattr(collection, "MOST_TEST_FILES", limit)
        found = survey(files)
        assert [path.stem.removeprefix("test_") for path in found.on_cpu.files] == stems.split()
    assert "2 test files that may reach FlashInfer only through other modules" in describe(found)


@pytest.mark.parametrize(
    ("files", "others", "suites"),
    [
        ("src/e/tests/test_a.py src/e/tests/x/test_b.py", "", "src/e/tests"),
        ("tests/k/test_a.py tests/test_b.py", "tests/test_c.py", "tests/k tests/test_b.py"),
        ("test_a.py", "", "test_a.py"),
    ],
)
def test_a_folder_stands_for_its_files_if_it_has_no_other_tests(files, others, suites):
    found = collection.as_suites(list(map(Path, files.split())), list(map(Path, others.split())))
    assert names(found) == suites.split()


LOADER = "class Model:\n def __init__(self): ...\n def load(self): X.from_pretrained('m')"
FIXTURE = "@pytest.fixture{}\ndef server(): subprocess.Popen(['serve'])"


@pytest.mark.parametrize(
    ("code", "files", "reason"),
    [
        ("mp.spawn(work)", {}, "needs several GPUs"),
        ("# mp.spawn(work)\nif __name__ == '__main__': mp.spawn(work)", {}, None),
        ("from engine.model import Model\nModel().load()", {"engine/model.py": LOADER}, "downloads a model"),
        ("from engine.model import Model\nModel()", {"engine/model.py": LOADER}, None),
        ("def test_it(server): ...", {"conftest.py": FIXTURE.format("")}, "starts or calls a server"),
        ("", {"conftest.py": FIXTURE.format("(autouse=True)")}, "starts or calls a server"),
        ("", {"conftest.py": FIXTURE.format("")}, None),
        ("flashinfer.trtllm_batch_decode_with_kv_cache()", {}, "needs files that FlashInfer downloads"),
        ("load_inline('k')", {}, "compiles or loads kernels"),
        ("import engine.ops", COMPILES | {"engine/ops.py": "from . import _C"}, "may need the project's compiled"),
        ("import engine_cuda", COMPILES, "may need the project's compiled"),
        ("import engine.attention", COMPILES | {"engine/ops.py": "import engine._C"}, None),
        ("import engine.absent", {}, "imports a module that has no source"),
        ("import flash_attn", {"requirements.txt": f"{PIN}flash-attn"}, "needs a package that is built with nvcc"),
        ("import scipy", {}, "needs a package that the project's files do not name"),
        ("try:\n import scipy\nexcept ImportError: ...", {}, None),
        ("import scipy", {"requirements.txt": f"{PIN}scikit-learn"}, None),
    ],
)
def test_why_a_test_runs_only_on_a_gpu(survey, code, files, reason):
    found = survey(ENGINE | files | {"tests/test_a.py": f"{USES_IT}{code}"})
    if reason is None:
        assert (found.obstacles, names(found.on_cpu.files)) == ({}, ["tests/test_a.py"])
    else:
        assert found.on_cpu is None
        assert f"tests/test_a.py {reason}" in describe(found)
        assert (found.on_one_gpu or found.on_several_gpus).files == [Path("tests/test_a.py")]


MIXED = """
from flashinfer import rmsnorm as norm
@triton.jit
def store(): ...
class Base:
    def setUp(self): X.from_pretrained("m")
class TestModel(Base):
    def test_a(self): norm()
class TestNorm:
    def test_a(self): norm()
def test_store(): store[1]()
def test_store_and_norm(): store[1](); norm()
"""


def test_of_a_mixed_file_the_other_tests_run_on_a_cpu(survey):
    found = survey({"tests/test_a.py": MIXED})
    assert names(found.on_cpu.suites) == ["tests/test_a.py::TestNorm", "tests/test_a.py::test_store_and_norm"]
    assert names(found.on_one_gpu.suites) == ["tests"]


@pytest.mark.parametrize(("allowed", "python"), [(">=3.10", None), (">=3.18", "3.18"), ("<3.11", "3.10"), ("?", None)])
def test_the_tests_get_a_python_that_the_project_allows(survey, monkeypatch, allowed, python):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert survey({"pyproject.toml": f"project.requires-python = '{allowed}'", "test_a.py": USES_IT}).python == python


@pytest.mark.parametrize(("code", "may_skip"), [("import flashinfer", False), ("def f():\n import flashinfer", True)])
def test_a_stage_has_to_import_flashinfer_if_its_tests_surely_do(survey, code, may_skip):
    assert survey({"engine.py": code, "test_a.py": f"import engine{TEST}"}).on_cpu.may_skip_flashinfer == may_skip


def test_a_test_that_loads_a_whole_engine_runs_only_on_a_gpu(survey, monkeypatch):
    monkeypatch.setattr(obstacles, "MOST_LOADED_FILES", 2)
    found = survey(ENGINE | {"test_small.py": USES_IT, "test_whole.py": f"import engine.attention{TEST}"})
    assert (names(found.on_cpu.files), names(found.obstacles)) == (["test_small.py"], ["test_whole.py"])


LOCK = "".join(f"package{number}==1\n" for number in range(50))
PYPROJECT = """
[project]
name = "my-engine"
dependencies = ["flashinfer-python==0.6.0"]
optional-dependencies = {test = ["PyYAML>=6", "pytest-cov"], docs = ["sphinx"]}
"""


@pytest.mark.parametrize(
    ("files", "requirement_files", "packages"),
    [
        ({"requirements.txt": f"{PIN}pyyaml", "requirements-dev.txt": "ruff"}, ["requirements.txt"], []),
        (
            {"requirements.txt": PIN, "requirements-test.txt": "pyyaml", "requirements-dev.txt": "pyyaml"},
            ["requirements.txt", "requirements-test.txt"],
            [],
        ),
        ({"requirements/cuda.txt": f"{PIN}pyyaml", "requirements/next.txt": PIN}, ["requirements/cuda.txt"], []),
        ({"pyproject.toml": PYPROJECT}, ["pyproject.toml"], ["PyYAML>=6", "pytest-cov"]),
        ({"setup.py": f"setup(install_requires=['{PIN.strip()}', 'pyyaml>=5', 'ray>=2'])"}, [], ["pyyaml>=5"]),
        ({"requirements-dev.txt": "-r all.txt", "all.txt": f"{LOCK}pyyaml==6+local"}, [], ["pyyaml"]),
        ({"requirements.txt": f"{PIN}flash-attn\npyyaml<7"}, [], ["pyyaml<7"]),
        ({"requirements-x.txt": "pyyaml @ https://ann:made-up-password@host.invalid/y.zip"}, [], ["pyyaml"]),
    ],
)
def test_what_is_installed_for_the_tests(survey, files, requirement_files, packages):
    setup = survey(files | {"tests/test_a.py": f"import yaml\n{USES_IT}"}).on_cpu
    assert (setup.requirement_files, setup.packages) == (requirement_files, packages)


@pytest.mark.parametrize(
    ("code", "is_installed"),
    [
        ("", False),
        ("from ._version import VERSION", True),
        ("try:\n from ._version import VERSION\nexcept ImportError: ...", False),
        ("VERSION = importlib.metadata.version('my_engine')", True),
        ("VERSION = importlib.metadata.version('torch')", False),
    ],
)
def test_the_project_is_installed_only_if_its_source_will_not_do(survey, code, is_installed):
    files = {
        "pyproject.toml": PYPROJECT,
        "src/engine/__init__.py": code,
        "tests/test_a.py": f"import engine\n{USES_IT}",
    }
    setup = survey(files).on_cpu
    assert (setup.project_to_install is not None, names(setup.python_path)) == (is_installed, ["src"])


@pytest.mark.parametrize(
    ("files", "is_pinned", "phrase"),
    [
        ({}, False, "No exact pin was found"),
        (
            {"requirements.txt": "flashinfer-python>=0.6"},
            False,
            "meant by flashinfer-python>=0.6 in requirements.txt:1",
        ),
        ({"Dockerfile": "RUN pip install flashinfer-python==$V"}, False, "What is pinned at Dockerfile:1"),
        ({"deploy/install.sh": f"pip install {PIN}"}, True, "0.6.0, in deploy/install.sh"),
        ({"requirements.txt": PIN, "Dockerfile": "ARG FLASHINFER_VERSION=0.7.0"}, True, "pins disagree"),
        ({"requirements.txt": f"{PIN}flashinfer-cubin==0.7.0"}, True, "pins disagree"),
        (
            {"requirements.txt": PIN, "a.txt": "flashinfer-python==0.7.0", ".ci-tool/config.yaml": "pin_file: a.txt"},
            True,
            "pin       0.7.0, in a.txt\n",
        ),
        ({".ci-tool/config.yaml": "runers: {}"}, False, "Whether config.yaml chooses a pin"),
    ],
)
def test_what_is_said_about_the_pin(survey, files, is_pinned, phrase):
    found = survey(files)
    assert found.is_pinned == is_pinned
    assert phrase in describe(found)
