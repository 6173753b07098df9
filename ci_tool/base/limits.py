"""How large and how deep each input may be. docs/limits.md lists the same figures."""

from dataclasses import dataclass

from ci_tool.base.errors import UsageError

_MB = 1_000_000


@dataclass(frozen=True)
class Limit:
    """The most bytes that one kind of input may have."""

    kind: str  # such as "a YAML file"
    size: int  # in bytes

    def __str__(self) -> str:
        return f"the limit of {self.size / _MB:g} MB for {self.kind}"


YAML_FILE = Limit("a YAML file", 5 * _MB)
PROJECT_FILE = Limit("a project's file", 5 * _MB)
LOCK_FILE = Limit("a lock file", 25 * _MB)
PLAN = Limit("a plan", 50 * _MB)
REPORT = Limit("a report", 200 * _MB)
EVENT = Limit("an event", 30 * _MB)
COMMENT = Limit("a comment", 1 * _MB)
INDEX_PAGE = Limit("an index page", 100 * _MB)
WHEEL = Limit("a wheel", 20_000 * _MB)  # both as a file and unpacked
WHEEL_METADATA = Limit("a wheel's metadata", 5 * _MB)
API_ANSWER = Limit("an answer from GitHub", 150 * _MB)

NESTING = 100  # levels of lists and tables, in YAML and TOML
TOO_DEEP = f"it is nested more than the limit of {NESTING} levels"
YAML_VALUES = 1_000_000  # once aliases are written out
RULES_IN_A_FILE = 2000
# No disk holds a longer name. A wheel's could also be slow to parse, since it stands for each combination of its tags.
FILE_NAME_LENGTH = 255
INCLUDED_FILES = 200  # that a project's files name with -r or -c, in all
VERSIONS_IN_A_FILE = 200  # spellings of the old version in a file that `bump` rewrites, which reads it once for each
VALUE_LENGTH = 10_000  # characters of a requirement, or of a word once its variables are expanded


class PastLimit(UsageError):
    """A file is larger than ci-tool reads."""

    def __init__(self, name: object, limit: Limit) -> None:
        self.reason = f"is larger than {limit}"  # the message without the file's name
        super().__init__(
            f"{name} {self.reason}", "Check that it is the right file, and make it smaller. See docs/limits.md."
        )
