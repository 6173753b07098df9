"""Every message that a built-in rule matches, by its example."""

import itertools
import re
from dataclasses import replace

import pytest

from ci_tool.triage.matching.patterns import compile_pattern
from ci_tool.triage.matching.words import COPING, RAISED, TROUBLE, parse_entry
from ci_tool.triage.reading.log import LogReader
from ci_tool.triage.rules.loading import load_rules
from ci_tool.triage.rules.overlay import uncaptured_placeholders
from harness.failure_logs import SCALAR, finding_of, raised_with_source
from harness.tool import ROOT

RULES = load_rules()
# The rules that name each category and owner, where FlashInfer is in the failure. "guess" stands for no owner.
# Projects' rule files name these ids, so none may go.
EXPECTED = {
    ("abi-mismatch", "environment"): "abi",
    ("abi-mismatch", "guess"): "abi-words",
    ("api-break", "caller"): "removed-name changed-keyword changed-arguments changed-signature changed-results "
    "wrong-argument-type",
    ("api-break", "upstream"): "wrong-result-shape",
    ("api-break", "guess"): "api-words",
    ("artifact-download", "infrastructure"): "cubin-download cubin-not-stored network index-unreachable",
    ("artifact-download", "guess"): "download-words",
    ("companion-version-mismatch", "environment"): "companion-version companion",
    ("companion-version-mismatch", "guess"): "companion-words",
    ("crash", "upstream"): "bus-error crash",
    ("cuda-graph-capture", "caller"): "graph-capture capture-invalidated",
    ("cuda-graph-capture", "guess"): "capture-words",
    ("deadlock", "upstream"): "emulated-deadlock",
    ("disk-full", "infrastructure"): "disk-full",
    ("disk-full", "guess"): "disk-words",
    ("driver-error", "infrastructure"): "gpu-hardware driver",
    ("driver-error", "guess"): "driver-words",
    ("dtype-mismatch", "caller"): "scalar-type dtype",
    ("dtype-mismatch", "guess"): "dtype-words dtype-wording",
    ("gpu-oom", "caller"): "gpu-oom",
    ("gpu-oom", "infrastructure"): "gpu-shared",
    ("gpu-oom", "guess"): "gpu-oom-words",
    ("host-oom", "infrastructure"): "host-oom compiler-killed killed child-killed sigkill",
    ("host-oom", "guess"): "host-oom-words",
    ("illegal-memory-access", "upstream"): "emulated-memory-fault memory-fault",
    ("illegal-memory-access", "caller"): "emulated-triton-fault",
    ("illegal-memory-access", "guess"): "memory-fault-words",
    ("install-resolution", "caller"): "no-solution installed-conflict",
    ("install-resolution", "upstream"): "bad-hash",
    ("install-resolution", "guess"): "resolution-words",
    ("jit-compile-error", "upstream"): "compiler-error build-tool-error ninja",
    ("jit-compile-error", "guess"): "compile-words",
    ("missing-dependency", "environment"): "missing-module missing-library missing-executable missing-pytest-plugin "
    "missing-package",
    ("missing-dependency", "guess"): "import-left-none bare-missing missing-program",
    ("nccl-error", "infrastructure"): "nccl-shared-memory nccl",
    ("nccl-error", "guess"): "nccl-words",
    ("no-kernel-launched", "upstream"): "no-launch",
    ("numerical-mismatch", "upstream"): "numbers",
    ("numerical-mismatch", "guess"): "number-wording score-too-low number-words",
    ("permission-denied", "environment"): "permission",
    ("permission-denied", "guess"): "permission-words",
    ("plan-dtype-mismatch", "caller"): "plan-dtype plan-dtype-vllm plan-dtype-other",
    ("plan-dtype-mismatch", "upstream"): "plan-lost-dtype",
    ("plan-dtype-mismatch", "guess"): "plan-dtype-words",
    ("port-in-use", "infrastructure"): "port",
    ("port-in-use", "guess"): "port-words",
    ("rope-cache-dtype-mismatch", "caller"): "rope-cache-not-fp32 rope-cache-not-query-dtype "
    "rope-cos-sin-not-input-dtype rope-dtype-other",
    ("rope-cache-dtype-mismatch", "guess"): "rope-cache-words",
    ("shape-mismatch", "caller"): "shape",
    ("shape-mismatch", "guess"): "shape-words shape-wording",
    ("timeout", "unknown"): "time-limit timeout",
    ("timeout", "guess"): "timeout-words",
    ("toolchain-missing", "environment"): "toolchain-header toolchain triton-launcher",
    ("toolchain-missing", "guess"): "toolchain-words",
    ("unknown", "unknown"): "exception wrapper lost-peer error-line exit-status trouble",
    ("unsupported-arch", "environment"): "nvcc-arch arch-instruction arch torch-arch",
    ("unsupported-arch", "guess"): "arch-words",
    ("unsupported-config", "upstream"): "not-dispatched no-kernel refused-by-flashinfer",
    ("unsupported-config", "guess"): "unsupported on-chip-words bare-unsupported",
    ("workspace-overflow", "caller"): "workspace",
    ("workspace-overflow", "guess"): "workspace-words",
}
EXPECTED_OF = {name: expected for expected, names in EXPECTED.items() for name in names.split()}
each_rule = pytest.mark.parametrize("rule", RULES.rules, ids=lambda rule: rule.id)

# An escape, a character class, the opening of a group, a bar or a closing bracket.
REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\((?:\?P<\w+>|\?\w*:)?|[|)]")


def best_match_in(text):
    reader = LogReader(RULES.matcher)
    reader.push(text.encode())
    return reader.close().best_match


def alternations(pattern):
    """Yield, for each group with several branches, the positions of the characters that delimit them."""
    open_groups = [[]]  # the first stands for the whole pattern
    for token in REGEX_TOKEN.finditer(pattern):
        if token[0].startswith("("):
            open_groups.append([token.end() - 1])
        elif token[0] == "|":
            open_groups[-1].append(token.start())
        elif token[0] == ")":
            delimiters = [*open_groups.pop(), token.start()]
            if len(delimiters) > 2:
                yield delimiters
    assert open_groups == [[]], "write one message to a line, with no bar outside a group"


def single_branches(pattern):
    """Yield, for each branch of each alternation, the pattern in which a match has to take that branch."""
    for delimiters in alternations(pattern):
        before = pattern[: delimiters[0] + 1]
        after = re.sub(r"^\)\?", ")", pattern[delimiters[-1] :])  # an optional group becomes required
        for left, right in itertools.pairwise(delimiters):
            yield before + pattern[left + 1 : right] + after


def test_the_table_has_every_rule_and_every_category():
    assert sorted(EXPECTED_OF) == sorted(rule.id for rule in RULES.rules)
    assert {category for category, _ in EXPECTED} == set(RULES.categories)


@each_rule
def test_each_example_is_named_by_its_rule(rule):
    category, owner = EXPECTED_OF[rule.id]
    for example in rule.all_examples:
        match = best_match_in(example)
        assert match, example
        assert match.rule.id == rule.id, example
        finding = replace(match, names_flashinfer=True).to_finding()
        is_a_warning = re.search(r"WARN|Warning|but you have", example.splitlines()[-1])
        if owner == "guess" or is_a_warning:
            assert (finding.category, finding.owner, finding.is_guess) == (category, "unknown", True), example
        else:
            assert (finding.category, finding.owner, finding.is_guess) == (category, owner, False), example


@each_rule
def test_each_alternative_has_an_example(rule):
    assert list(rule.examples) == [*rule.match, *rule.words]
    for pattern in rule.match:
        examples = [example.encode() for example in rule.examples[pattern]]
        assert all(map(compile_pattern(pattern).search, examples)), pattern
        for branch in single_branches(pattern):
            assert any(map(compile_pattern(branch).search, examples)), branch
    for entry in rule.words:
        required, forbidden = parse_entry(entry)
        for example in rule.examples[entry]:
            terms = RULES.matcher.words.terms_in(example.encode())
            assert (required - terms, forbidden & terms) == (set(), set()), entry


@each_rule
def test_a_rule_is_well_formed(rule):
    for template in (rule.advice, rule.upstream_advice, rule.after):
        assert list(uncaptured_placeholders(rule, template)) == []
    assert not any(compile_pattern(pattern).search(b"") for pattern in rule.match + rule.unless)


def test_the_rules_use_the_whole_vocabulary_and_nothing_else():
    used = {word.removeprefix("-") for rule in RULES.rules for entry in rule.words for word in entry.split()}
    assert used | {COPING, RAISED, TROUBLE} == RULES.vocabulary.keys()


def test_the_docs_list_each_category_with_its_owner_and_retry():
    section = (ROOT / "docs/triage.md").read_text().partition("\n## Categories\n")[2].partition("\n#")[0]
    rows = re.findall(r"(?m)^\| `([\w-]+)` \| .+ \| (\w+) \| (yes|no) \|$", section)
    documented = {name: (owner, retry == "yes") for name, owner, retry in rows}
    assert documented == {name: (category.owner, category.retry) for name, category in RULES.categories.items()}


@pytest.mark.parametrize("ending", ["curand.h: No such file or directory", "'curand.h' file not found"])
def test_a_missing_header_is_named_whole(ending):
    assert "cannot find curand.h." in finding_of(f"rope.cu:3:10: fatal error: {ending}").advice


PLAN_ERROR = "ValueError: The dtype of q torch.bfloat16 does not match the q_data_type torch.float16 specified in plan"


@pytest.mark.parametrize("blameless_caller", [False, True])
def test_plan_advice_has_the_options_and_the_dtypes_seen(blameless_caller):
    advice = finding_of(PLAN_ERROR, blameless_caller=blameless_caller).advice
    assert all(word in advice for word in ("q_data_type", "kv_data_type", "torch.bfloat16", "torch.float16"))


@pytest.mark.parametrize(
    ("option", "owner"),
    [
        ("q_data_type=torch.float16", "caller"),
        ("kv_data_type=torch.bfloat16", "caller"),
        ("q_data_type=torch.bfloat16", "upstream"),
    ],
)
def test_a_plan_mismatch_is_the_callers_unless_plan_was_given_the_right_dtype(option, owner):
    assert finding_of(f"ci-tool: plan() was given {option}\n{PLAN_ERROR}").owner == owner


def test_the_two_rope_cures_are_opposite():
    assert "float32 cos_sin_cache" in finding_of("ValueError: cos_sin_cache should be float32").advice
    assert "follow the query's dtype" in finding_of(raised_with_source(SCALAR, ("/app/ops.py", "apply_rope"))).advice


@pytest.mark.parametrize(
    ("innermost", "owner"),
    [("triton/runtime/build.py", "environment"), ("flashinfer/jit/cpp_ext.py", "upstream")],
)
def test_a_launcher_that_triton_cannot_compile_is_not_upstreams(innermost, owner):
    traceback = f"""Traceback (most recent call last):
  File "/env/site-packages/flashinfer/page.py", line 230, in get_batch_indices_positions
  File "/env/site-packages/{innermost}", line 83, in _build
  File "/usr/lib/python3.12/subprocess.py", line 413, in check_call
subprocess.CalledProcessError: Command '['/bin/gcc', 'a.c', '-shared', '-fPIC']' returned non-zero exit status 1."""
    assert finding_of(traceback).owner == owner
