"""What goes into the environment, and who is blamed when it cannot be built."""

import pytest

from harness.tool import IMPORT
from harness.wheels import COMMIT, WheelFile, flashinfer, package


def torch(version, *requires):
    """Enough of a distribution to be chosen. It has no module, so that nothing tries to use it."""
    return package("torch", version, {"torch_placeholder.py": ""}, requires=requires)


def test_the_named_file_is_installed_though_the_mirror_has_its_version(run, mirror):
    mirror.publish(flashinfer(code="ORIGIN = 'mirror'"), package("dep", "1.0"))
    for origin in ("first", "rebuilt"):
        wheel = flashinfer(code=f"ORIGIN = {origin!r}", requires=["dep", "absent; extra == 'x'"])
        result = run("--", "python", "-c", "import flashinfer as f; print('from', f.ORIGIN)", wheel=wheel)
        candidate = result.expect(0, f"from {origin}").report["candidate"]
        assert (candidate["sha256"], candidate["commit"], result.packages["dep"]) == (wheel.sha256, COMMIT, "1.0")


def test_a_wheel_whose_requirements_conflict_fails(run, mirror):
    mirror.publish(package("dep", "1.0"), package("dep", "2.0"), package("other", "1.0", requires=["dep<2"]))
    result = run("--", *IMPORT, wheel=flashinfer(requires=["dep>=2", "other"])).expect(1, "dep>=2")
    assert (result.report["verdict"], result.causes) == ("fail", [("install-resolution", "upstream")])


@pytest.mark.parametrize(
    ("code", "category"),
    [
        ("import einops", "missing-dependency"),
        ("from .jit import gone", "api-break"),
        ("import os; os.abort()", "crash"),
    ],
)
def test_a_wheel_that_cannot_be_imported_fails(run, code, category):
    assert run("--", *IMPORT, wheel=flashinfer(code=code)).expect(1).causes == [(category, "upstream")]


def test_a_wheel_with_a_corrupt_file_gets_no_verdict(run):
    wheel = flashinfer(more={"flashinfer/unused.py": "VALUE = 1"})
    corrupt = WheelFile(wheel.name, wheel.data.replace(b"VALUE = 1", b"VALUE = 2"))
    result = run("--", *IMPORT, wheel=corrupt).expect(3, f"{wheel.name} is not a valid wheel", "Get the file again")
    assert result.causes == []


def test_a_dependency_cannot_supply_what_the_wheel_lacks(run, mirror):
    mirror.publish(package("dep", "1.0", {"flashinfer/__init__.py": ""}))
    wheel = package("flashinfer-python", "0.6.0", {"flashinfer/other.py": ""}, requires=["dep"])
    result = run("--", *IMPORT, wheel=wheel).expect(1, "has no flashinfer/__init__.py")
    assert result.causes == [("api-break", "upstream")]


def test_an_environment_that_misses_a_requirement_cannot_pass(run, tool, mirror):
    mirror.publish(package("dep", "2.0"))
    tool.write("vendored/dep-1.0.dist-info/METADATA", "Name: dep\nVersion: 1.0\n")
    result = run("--", *IMPORT, wheel=flashinfer(requires=["dep>=2"]), PYTHONPATH="vendored")
    assert result.expect(3, "FlashInfer requires dep>=2, but the environment has 1.0").causes == []


def test_a_broken_torch_is_not_the_wheels_fault(run, mirror):
    mirror.publish(package("torch", "2.0", {"torch/__init__.py": "raise ImportError('libcudnn.so.9 is missing')"}))
    run("--", *IMPORT, wheel=flashinfer(requires=["torch"])).expect(3, "torch cannot be imported", "libcudnn")


@pytest.mark.slow
def test_torch_follows_the_driver_unless_it_is_pinned(run, tool, mirror):
    mirror.publish(
        torch("2.16.0", "nvidia-cuda-runtime==13.2"),
        torch("2.10.0", "nvidia-cuda-runtime-cu12==12.8"),
        package("nvidia-cuda-runtime", "13.2"),
        package("nvidia-cuda-runtime-cu12", "12.8"),
    )
    wheel = flashinfer(requires=["torch"])
    tool.fake_gpu("550.90.07", "12.4")
    result = run("--", *IMPORT, wheel=wheel).expect(0)
    assert result.packages["torch"] == "2.10.0"
    assert [result.report["environment"][name] for name in ("driver", "gpus")] == ["550.90.07", ["NVIDIA H100"]]
    assert run("--torch", "2.16", "--", *IMPORT, wheel=wheel).expect(0).packages["torch"] == "2.16.0"
    tool.fake_gpu("580.65.06", "13.0")
    assert run("--", *IMPORT, wheel=wheel).expect(0).packages["torch"] == "2.16.0"
    assert run("--cuda", "12", "--", *IMPORT, wheel=wheel).expect(0).packages["torch"] == "2.10.0"
    tool.fake_gpu("550.90.07", "12.4")
    assert run("--torch", ">=2.4", "--", *IMPORT, wheel=wheel).expect(0).packages["torch"] == "2.10.0"


def test_torch_comes_from_its_own_index_or_not_at_all(run, mirror, index):
    mirror.publish(torch("2.16.0"), package("dep", "2.0"))
    url = index.publish(torch("2.9.0+cu128"), package("dep", "1.0"))
    wheel = flashinfer(requires=["torch", "dep>=2"])
    assert run("--torch-index-url", url, "--", *IMPORT, wheel=wheel).expect(0).packages["torch"] == "2.9.0+cu128"
    run("--torch-index-url", url, "--torch", "2.16.0", "--", *IMPORT, wheel=wheel).expect(3, "no suitable torch")


def test_a_rebuilt_local_requirement_is_installed_again(run, tmp_path):
    for answer in ("old", "new"):
        path = package("mine", "1.0", {"mine.py": f"import flashinfer; print('mine is {answer}')"}).save(tmp_path)
        run("--with", path, "--", "python", "-m", "mine").expect(0, f"mine is {answer}")
