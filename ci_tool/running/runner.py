"""Internal. Runs one stage in the environment under test."""

import shlex
import shutil
import time
from pathlib import Path

from ..errors import CannotTest, UsageError
from ..options import RunOptions
from ..progress import Progress
from ..report.model import Report, StageInfo
from ..report.output import Output
from ..text import plural, shorten
from .causes import Causes
from .judge import Judge
from .named_logs import NamedLogs
from .process import stream
from .session import PYTEST_PLUGIN, Session
from .stages import SUITES, Stage
from .unwatched import Unwatched
from .watch import Watch

_DEFAULT_TEST_TIMEOUT = 600.0


def run_stage(
    stage: Stage,
    session: Session,
    options: RunOptions,
    report: Report,
    causes: Causes,
    output: Output,
    progress: Progress,
) -> CannotTest | None:
    """Add the stage's results to the report. Returns the reason if it gave no verdict."""
    is_command = stage.kind == "command"
    log = output.log(stage.name)
    time_limit = options.test_timeout or (None if is_command else _DEFAULT_TEST_TIMEOUT)
    watch = Watch(session.events(), time_limit, Unwatched(session.environment.python.parent))
    named = NamedLogs(options.logs if is_command else ())
    judge = Judge(stage, session.level, watch, log, report, causes)
    info = StageInfo(name=stage.name, log=f"logs/{log.name}")
    report.stages.append(info)
    started = time.monotonic()
    try:
        info.exit_status = (_run_command if is_command else _run_pytest)(stage, session, watch, log, progress)
    finally:  # an interrupted stage keeps what it finished
        watch.update()
        info.recorder_reached, info.flashinfer_imported = bool(watch.processes), bool(watch.imports)
        info.kernel_launches, info.modules = watch.events.launches(), sorted(watch.modules)
        copies, silent = named.copy_new_text(output)
        report.warnings += [f"The command wrote nothing to the log {pattern}." for pattern in silent]
        _confirm_wheel(stage, session, watch, report)
        judge.record_tests(copies)
    problem = judge.conclude(info.exit_status, time.monotonic() - started)
    if problem is None:
        judge.check_kernels(info, required=options.require_kernels or stage.kind == "built-in")
    return problem


def _run_command(stage: Stage, session: Session, watch: Watch, log: Path, progress: Progress) -> int | None:
    env = session.variables(watch.events)
    if not shutil.which(stage.arguments[0], path=env["PATH"]):
        raise UsageError(
            f"the command {stage.arguments[0]!r} was not found, or is not executable",
            "Check its name. Add the package that provides it with --with, or start a script with `bash`.",
        )
    progress.say("test", shlex.join(stage.arguments))
    try:
        return stream(stage.arguments, env=env, cwd=Path.cwd(), log=log, keep_going=watch.update, echo=progress.echo)
    except OSError as error:
        if error.filename != stage.arguments[0]:
            raise
        hint = "Check the script's #! line and its line ends, or start it with `bash`."
        raise UsageError(f"the command {error.filename!r} cannot be started: {error.strerror}", hint) from error


def _run_pytest(stage: Stage, session: Session, watch: Watch, log: Path, progress: Progress) -> int | None:
    env, cwd = session.variables(watch.events), Path.cwd()
    argv = [str(session.environment.python), "-m", "pytest", *stage.arguments, "--continue-on-collection-errors", "-ra"]
    argv += ["-o", f"cache_dir={watch.events.folder}/cache"]
    if stage.kind == "built-in":  # no setting or plugin of the user's may deselect or change these
        argv += ["-c", str(SUITES / "pytest.ini"), "--tb=native"]  # other styles parse each frame's whole file
        env |= {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": PYTEST_PLUGIN}
        cwd = watch.events.folder

    with progress.bar("test", stage.name) as show:

        def keep_going() -> bool:
            in_time = watch.update()
            done, total = watch.done(), len(watch.results)
            status = f"{done} of {plural(total, 'test')}" if total else "collecting"
            show(
                done, total or None, status + "".join(f", building {shorten(name, 40)}" for name in watch.building[-1:])
            )
            return in_time

        status = stream(argv, env=env, cwd=cwd, log=log, keep_going=keep_going)
        keep_going()
    return status


def _confirm_wheel(stage: Stage, session: Session, watch: Watch, report: Report) -> None:
    if changes := session.environment.changes():  # first, since any refusal below would skip the clean-up
        session.environment.purge_edited_packages(session.uv)
    for file in watch.imports:
        session.confirm_import(file, f"stage {stage.name}")
    for interpreter in watch.unwatched.with_flashinfer:
        raise CannotTest(
            f"stage {stage.name} imported another FlashInfer, with {interpreter}",
            "Start `python` from PATH, and do not activate another environment.",
        )
    if interpreters := ", ".join(sorted(watch.unwatched.interpreters)):
        report.warnings.append(f"The recorder did not reach every Python process of stage {stage.name}: {interpreters}")
    if "flashinfer" in changes:
        raise CannotTest(
            f"stage {stage.name} changed the installed FlashInfer, so its results may be about another one",
            "Remove the step that installs or patches FlashInfer. The next run rebuilds the environment.",
        )
    if changes:
        report.warnings.append(f"Stage {stage.name} changed the installed packages. Add them with --with instead.")
