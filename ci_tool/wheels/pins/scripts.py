"""Reads what shell scripts and Dockerfiles install. They are read from top to bottom, and never run."""

import itertools
import re
from collections.abc import Iterator

from ci_tool.base.spec import PROJECT_NAMES
from ci_tool.wheels.pins import conda
from ci_tool.wheels.pins.mentions import names_flashinfer
from ci_tool.wheels.pins.model import Entry, Include, Pin
from ci_tool.wheels.pins.requirements import included_name, logical_lines
from ci_tool.wheels.pins.shell_words import ShellVariables, commands, with_arrays_as_text

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+=")
# Words that may stand before a command's assignments and its program. Those in capitals are Docker's.
_DECLARATIONS = {"export", "local", "readonly", "declare", "ARG", "ENV"}
_KEYWORDS = {"RUN", "if", "then", "elif", "else", "do", "!", "{"}

# An installer's name anywhere before the verb, so that `python -m pip`, `pip3` and `$PIP` count too.
_INSTALLER = re.compile(r"(?i)(?<![a-z])(pip|uv|poetry|pdm|conda|mamba|micromamba)(?![a-z])")
_INSTALL_VERBS = {"install", "add", "download", "create"}
_OPTIONS_WITH_A_FILE = {"-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints"}
# The word after one of these is no package.
_OPTIONS_WITH_A_VALUE = {
    *("-i", "--index", "--index-url", "--extra-index-url", "--default-index", "-f", "--find-links"),
    *("-t", "--target", "-d", "--dest", "-p", "--python", "--prefix", "-n", "--name", "--group", "--optional"),
    *("--no-binary", "--only-binary", "--reinstall-package", "--no-build-isolation-package"),
}
_WHEEL_URL = re.compile(r"(https?|file)://[^\s?#]+\.whl([?#]\S*)?")


def read_shell(name: str, text: str) -> Iterator[Entry]:
    """Yield what a shell script installs."""
    script = _ScriptReader()
    for number, line in with_arrays_as_text(logical_lines(text)):
        yield from script.read_line(line, f"{name}:{number}")


def read_dockerfile(name: str, text: str) -> Iterator[Entry]:
    """Yield what a Dockerfile installs. Its instructions, and the lines of its here-documents, read like shell."""
    script = _ScriptReader()
    for number, line in logical_lines(text):
        yield from script.read_line(_instruction_as_shell(line), f"{name}:{number}")


def _instruction_as_shell(line: str) -> str:
    """Rewrite those forms of a Dockerfile's instruction that do not read like shell."""
    instruction, operands = _split_first_word(line)
    if instruction.upper() in ("ARG", "ENV", "RUN"):
        instruction = instruction.upper()
    if instruction == "ENV" and not _ASSIGNMENT.match(operands):  # the older form, ENV NAME VALUE
        variable, value = _split_first_word(operands)
        unquoted = value.strip('"')
        operands = f'{variable}="{unquoted}"'
    if instruction == "RUN" and operands.startswith('["'):  # the form that is a JSON list
        operands = operands.strip("[]").replace('",', '" ')
    return f"{instruction} {operands}"


def _split_first_word(text: str) -> tuple[str, str]:
    """Return the first word and the rest, either of which may be empty."""
    parts = text.split(maxsplit=1)
    return "".join(parts[:1]), "".join(parts[1:])


class _ScriptReader:
    """Reads one script line by line, and remembers what the lines so far have set up."""

    def __init__(self) -> None:
        self._variables = ShellVariables()
        self._open_branches = 0  # how many `if` and `case` the current command is inside
        self._has_downloaded_flashinfer = False

    def read_line(self, line: str, where: str, *, is_nested: bool = False) -> Iterator[Entry]:
        """Yield what the commands of one line install. A nested line is the argument of `bash -c`."""
        follows_a_test = False  # as the assignment in `[ -n "$A" ] && B=1` does
        for words in commands(line):
            if words[0] in ("[", "[[", "test"):
                follows_a_test = True
            self._count_branches(words)
            is_conditional = follows_a_test or self._open_branches > 0

            prefix = list(itertools.takewhile(_may_precede_a_program, words))
            for assignment in filter(_ASSIGNMENT.match, prefix):
                yield from self._assign(assignment, where, is_conditional=is_conditional)

            arguments = self._variables.arguments(words[len(prefix) :], where)
            if not arguments or arguments[0] in ("echo", "printf"):
                continue
            if not _runs_a_shell(arguments):
                yield from self._read_command(arguments, where)
            elif not is_nested:  # one level only, since a variable could make a command that runs itself
                yield from self.read_line(arguments[-1], where, is_nested=True)

    def _count_branches(self, words: list[str]) -> None:
        if _opens_a_branch(words):
            self._open_branches += 1
        elif words[0] in ("fi", "esac"):
            self._open_branches -= 1

    def _assign(self, assignment: str, where: str, *, is_conditional: bool) -> Iterator[Pin]:
        """Set a variable. FLASHINFER_VERSION counts as a pin by itself, whatever the script does with it."""
        name, _, value = self._variables.expand(assignment, where).partition("=")
        if name == "FLASHINFER_VERSION" and value:
            yield Pin(f"{PROJECT_NAMES[0]}=={value}", where)
        if is_conditional and self._variables.values.get(name, value) != value:
            value = f"${name}"  # which branch is taken is not known, so neither is the value
        self._variables.values[name] = value

    def _read_command(self, arguments: list[str], where: str) -> Iterator[Entry]:
        """Yield what a command installs or downloads. One without a verb such as `install` has no installer either."""
        verb_position = next((position for position, word in enumerate(arguments) if word in _INSTALL_VERBS), 0)
        before_verb = arguments[:verb_position]
        installer = _INSTALLER.search(" ".join(before_verb))
        if not installer:
            yield from self._read_download(arguments, where)
            return
        # `conda run pip install` is pip's.
        is_conda = installer[1].lower().endswith(("conda", "mamba")) and "pip" not in before_verb
        yield from self._read_install(arguments[verb_position + 1 :], where, is_conda=is_conda)

    def _read_download(self, arguments: list[str], where: str) -> Iterator[Pin]:
        """Yield a FlashInfer, or its prebuilt kernels, that a command such as curl, ADD or `git clone` fetches."""
        for word in arguments:
            if not names_flashinfer(word):
                if _WHEEL_URL.fullmatch(word) and "/flashinfer_" in word:
                    yield Pin(word, where)
            elif _WHEEL_URL.fullmatch(word):
                self._has_downloaded_flashinfer = True
                yield Pin(word, where)
            elif "clone" in arguments and ":" in word:
                yield Pin(f"git+{word}", where)

    def _read_install(self, arguments: list[str], where: str, *, is_conda: bool) -> Iterator[Entry]:
        """Yield the packages and files among the arguments after an installer's verb."""
        words = iter(arguments)
        for word in words:
            if word in _OPTIONS_WITH_A_FILE:
                yield _optional_include(next(words, ""), where)
            elif attached_file := included_name(word):  # as in `-rfile` or `--requirement=file`
                yield _optional_include(attached_file, where)
            elif word in _OPTIONS_WITH_A_VALUE:
                next(words, "")
            elif word.startswith("-") or self._is_downloaded_wheel(word):
                continue
            elif is_conda:
                yield Pin(conda.as_requirement(word), where)
            else:
                yield Pin(word, where)

    def _is_downloaded_wheel(self, word: str) -> bool:
        """Whether this names the local copy of a wheel whose URL has been given as the pin already."""
        is_local_wheel = ".whl" in word and "://" not in word
        return self._has_downloaded_flashinfer and is_local_wheel and names_flashinfer(word)


def _may_precede_a_program(word: str) -> bool:
    """Whether the word is an assignment, a keyword, or an option of one, as in `RUN --mount=type=cache`."""
    return bool(_ASSIGNMENT.match(word)) or word in _KEYWORDS or word in _DECLARATIONS or word.startswith("-")


def _opens_a_branch(words: list[str]) -> bool:
    """Whether the command starts an `if` or a `case`, perhaps after other keywords as in `do if`."""
    for word in words:
        if word in ("if", "case"):
            return True
        if not _may_precede_a_program(word):
            break
    return False


def _runs_a_shell(arguments: list[str]) -> bool:
    """Whether the command ends in something like `bash -c 'LINE'`."""
    return len(arguments) > 2 and arguments[-3].endswith("sh") and arguments[-2] in ("-c", "-lc", "-ec")


def _optional_include(path: str, where: str) -> Include:
    """Return the include for a script's `-r PATH`.

    A folder that only running the script would tell, such as `$(dirname "$0")`, is taken for one near the script.
    """
    if "$" in path:
        path = path.rpartition("$")[2].partition("/")[2]
    return Include(path, where, required=False)
