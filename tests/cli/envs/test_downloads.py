"""Runs that share a cache download each package once, and uv's store keeps one copy of it."""

import functools
import os
import select
import shutil
import signal

import pytest

from harness.cache import cached_labels, reused
from harness.kernels import Machine
from harness.tool import wait_for
from harness.wheels import flashinfer, package

WAITING = "waiting for another run that is downloading packages"
LARGE = package("large", "1.0", {"large/__init__.py": "", "large/large.h": "// never copied"})  # stands in for torch


@pytest.fixture
def run(run):
    """These commands look at the environment, and many have no use for FlashInfer."""
    return functools.partial(run, "--flashinfer-optional")


def progress_until_waiting(process, or_until):
    """Read a run's progress until it says that it waits for a download, or until the other condition holds."""
    progress = ""

    def has_read_enough():
        nonlocal progress
        readable, _, _ = select.select([process.stderr], [], [], 0)
        if readable:
            progress += os.read(process.stderr.fileno(), 65536).decode()
        return WAITING in progress or or_until()

    wait_for(has_read_enough)
    return progress


class DownloadRace:
    """Runs of different FlashInfer versions that all need LARGE, which the mirror holds back until `release`."""

    def __init__(self, mirror, start):
        self._mirror = mirror
        self._start = start
        self.processes = []
        mirror.publish_with_metadata(LARGE)
        self.release = mirror.hold_back(LARGE).set

    def start_leader(self):
        """Start a run, and return it once it is downloading LARGE."""
        process = self._start_run(requires=["large"])
        wait_for(lambda: self._mirror.hits(LARGE.name))
        return process

    def start_follower(self):
        """Start a run, and return it with its progress once it waits or has begun downloads of its own."""
        unshared = package(f"own{len(self.processes)}", "1.0")
        self._mirror.publish_with_metadata(unshared)
        process = self._start_run(requires=["large", unshared.project])
        return process, progress_until_waiting(process, or_until=lambda: self._mirror.hits(unshared.name))

    def _start_run(self, requires):
        number = len(self.processes)
        wheel = flashinfer(f"0.7.{number}", requires=requires)
        process = self._start(wheel, "--out", f"out{number}", "--", "python", "-c", "import flashinfer, large")
        self.processes.append(process)
        return process


@pytest.fixture
def race(mirror, start):
    race = DownloadRace(mirror, start)
    yield race
    for process in race.processes:
        process.kill()
        process.communicate()


def copies_of_large(folder):
    """How many separate copies of LARGE are under the folder. Hard links to one file are one copy."""
    return len({path.stat().st_ino for path in folder.rglob("large/large.h")})


def test_concurrent_first_runs_keep_one_copy_of_a_package(tool, race, mirror, tmp_path):
    tool.env["UV_LINK_MODE"] = "hardlink"
    race.start_leader()
    followers = [race.start_follower() for _ in range(2)]
    race.release()
    for process in race.processes:
        tool.finish(process).expect(0)

    assert len(cached_labels(tool, "environment")) == 3
    assert copies_of_large(tmp_path / "cache") == 1
    assert mirror.hits(LARGE.name) == 1
    for _, progress in followers:
        assert WAITING in progress


def test_a_killed_download_lets_the_waiting_run_go_on(tool, race):
    leader = race.start_leader()
    follower, progress = race.start_follower()
    assert WAITING in progress
    leader.kill()
    leader.wait()
    race.release()
    tool.finish(follower).expect(0)


def test_ctrl_c_ends_a_run_that_waits_for_a_download(tool, race):
    leader = race.start_leader()
    follower, progress = race.start_follower()
    assert WAITING in progress
    follower.send_signal(signal.SIGINT)
    tool.finish(follower).expect(3, "SIGINT")
    race.release()
    tool.finish(leader).expect(0)


def test_an_add_on_waits_for_its_turn_to_download(tool, race):
    machine = Machine(tool)
    without_nvcc = {"CUDA_HOME": str(tool.folder / "none")}
    machine.run(**without_nvcc).expect(3, "NVIDIA's wheels cannot be installed")
    race.start_leader()
    process = tool.start(*machine.arguments(), **without_nvcc)
    progress = progress_until_waiting(process, or_until=lambda: process.poll() is not None)
    race.release()
    tool.finish(process).expect(3, "NVIDIA's wheels cannot be installed")
    assert WAITING in progress.partition("NVIDIA's wheels of CUDA")[2]


@pytest.mark.slow
def test_runs_whose_packages_are_cached_do_not_wait_for_a_download(run, race, tmp_path):
    run("--", "true").expect(0)
    race.start_leader()
    local_wheel = package("local", "1.0").save(tmp_path)
    same_environment = run("--", "true")
    assert reused(same_environment)
    new_environment = run("--", "true", wheel=flashinfer("0.6.1"))
    assert not reused(new_environment)
    with_a_file = run("--with", local_wheel, "--", "python", "-c", "import local").expect(0)
    for result in (same_environment, new_environment, with_a_file):
        assert WAITING not in result.text


def leave_a_spare_copy(run, mirror, store, **env):
    """Build an environment with LARGE, and give `store` a second copy to which nothing refers."""
    mirror.publish(LARGE)
    wheel = flashinfer(requires=["large"])
    run("--", "true", wheel=wheel, **env).expect(0)
    unpacked = next(store.glob("archive-v*/*/large")).parent
    shutil.copytree(unpacked, unpacked.with_name("spare"))
    assert copies_of_large(store) == 2
    return wheel


def test_a_new_environment_clears_spare_copies_from_the_store(run, mirror, tmp_path):
    store = tmp_path / "cache/v1/uv/store"
    wheel = leave_a_spare_copy(run, mirror, store)
    run("--", "true", wheel=flashinfer("0.7.0")).expect(0)
    assert copies_of_large(store) == 1
    assert reused(run("--", "python", "-c", "import large", wheel=wheel))


def test_spare_copies_stay_in_the_users_own_store(run, mirror, tmp_path):
    store = tmp_path / "own-store"
    leave_a_spare_copy(run, mirror, store, UV_CACHE_DIR=str(store))
    run("--", "true", wheel=flashinfer("0.7.0"), UV_CACHE_DIR=str(store)).expect(0)
    assert copies_of_large(store) == 2
