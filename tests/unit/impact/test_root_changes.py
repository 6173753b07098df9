"""Which messages come from one change to the API, and which do not."""

import pytest

from ci_tool.impact.compare.root_changes import trace_symptoms
from ci_tool.triage.api_symptoms import symptom_in
from harness import wheels

OLD = {
    "__init__": "from .norm import rmsnorm, layernorm, EPS\nfrom .decode import Decode, GraphDecode\nrms = rmsnorm",
    "norm": "EPS = 1\ndef rmsnorm(x, weight, eps=0): ...\ndef layernorm(x): ...",
    "triton": "def rmsnorm(x, weight, eps=0): ...",
    "decode": (
        "class Decode:\n def __init__(self, buffer, layout=0): ...\n def plan(self, a, b=0, c=0): ...\n"
        " begin = plan\n def run(self): ...\nclass GraphDecode(Decode): ...\nclass Prefill:\n def run(self): ..."
    ),
}
ONLY_DECODE = "from .decode import Decode, GraphDecode"
WITHOUT_RMSNORM = {
    "__init__": f"from .norm import layernorm, EPS\n{ONLY_DECODE}",
    "norm": "EPS = 1\ndef layernorm(x): ...",
}


def edited(module, old, new):
    assert old in OLD[module]
    return {module: OLD[module].replace(old, new)}


def no_attribute(module, name):
    return f"AttributeError: module '{module}' has no attribute '{name}'"


def no_method(cls, name):
    return f"AttributeError: '{cls}' object has no attribute '{name}'"


def no_import(module, name):
    return f"ImportError: cannot import name '{name}' from '{module}' (/env/flashinfer/x.py)"


def unexpected(callee, keyword):
    return f"TypeError: {callee}() got an unexpected keyword argument '{keyword}'. Did you mean 'x'?"


def gone(name):
    return f"{name} is gone in 2. No successor was found."


@pytest.fixture
def trace(tmp_path):
    """A function that gives the change behind each message, for a new wheel in which these modules differ."""

    def save(version, modules):
        files = {f"flashinfer/{name}.py": code for name, code in modules.items() if code is not None}
        return wheels.package("flashinfer-python", version, files).save(tmp_path)

    def trace(modules, messages, *, with_baseline=True):
        old = save("1", OLD) if with_baseline else None
        symptoms = [symptom_in(message) for message in messages]
        changes = trace_symptoms(old, save("2", OLD | modules), filter(None, symptoms))
        return [changes.get(symptom) for symptom in symptoms]

    return trace


# Each case has the modules that differ, and the messages by the change that they come from.
CASES = {
    "a function, by every route": (
        WITHOUT_RMSNORM,
        {
            ("missing", "flashinfer.norm.rmsnorm", ""): [
                no_attribute("flashinfer", "rmsnorm"),
                no_attribute("flashinfer", "rms"),
                no_import("flashinfer.norm", "rmsnorm"),
                gone("flashinfer.rmsnorm"),
                gone("flashinfer.norm.rmsnorm"),
                "AttributeError: <module 'flashinfer' from '/env/x.py'> does not have the attribute 'rmsnorm'",
            ],
            None: [no_attribute("torch", "rmsnorm"), no_attribute("flashinfer", "layernorm"), "KeyError: 'rmsnorm'"],
        },
    ),
    "two functions, a namesake and a value": (
        {"__init__": ONLY_DECODE, "norm": "", "triton": ""},
        {
            ("missing", "flashinfer.norm.rmsnorm", ""): [gone("flashinfer.rmsnorm")],
            ("missing", "flashinfer.norm.layernorm", ""): [gone("flashinfer.layernorm")],
            ("missing", "flashinfer.triton.rmsnorm", ""): [gone("flashinfer.triton.rmsnorm")],
            ("missing", "flashinfer.norm.EPS", ""): [gone("flashinfer.EPS"), no_import("flashinfer.norm", "EPS")],
        },
    ),
    "a module, with what it exported": (
        {"__init__": ONLY_DECODE, "norm": None},
        {
            ("missing", "flashinfer.norm", ""): [
                "ModuleNotFoundError: No module named 'flashinfer.norm'",
                no_import("flashinfer", "norm"),
                no_attribute("flashinfer", "rmsnorm"),
                gone("flashinfer.norm.layernorm"),
            ]
        },
    ),
    "a module that moves, and loses a function": (
        {"__init__": "from .norms import layernorm", "norm": None, "norms": "def layernorm(x): ..."},
        {
            ("missing", "flashinfer.norm", ""): [gone("flashinfer.norm")],
            ("missing", "flashinfer.norm.rmsnorm", ""): [gone("flashinfer.rmsnorm")],
        },
    ),
    "a class": (
        {"__init__": "", "decode": ""},
        {("missing", "flashinfer.decode.Decode", ""): [gone("flashinfer.Decode"), gone("flashinfer.decode.Decode")]},
    ),
    "a method of two classes, of which one is inherited": (
        edited("decode", "def run", "def forward"),
        {
            ("missing", "flashinfer.decode.Decode.run", ""): [
                no_method("GraphDecode", "run"),
                "AttributeError: type object 'Decode' has no attribute 'run'",
                gone("Decode.run"),
            ],
            ("missing", "flashinfer.decode.Prefill.run", ""): [no_method("Prefill", "run")],
            None: [no_method("NoneType", "run")],
        },
    ),
    "a method of a class that has moved": (
        {"decode": "from .new import Decode, GraphDecode", "new": OLD["decode"].replace("def run", "def forward")},
        {("missing", "flashinfer.decode.Decode.run", ""): [no_method("Decode", "run")]},
    ),
    "a second name for a method that stays": (
        edited("decode", " begin = plan\n", ""),
        {("missing", "flashinfer.decode.Decode.begin", ""): [no_method("Decode", "begin"), gone("Decode.begin")]},
    ),
    "a removed parameter": (
        edited("norm", ", eps=0", ""),
        {
            ("keyword", "flashinfer.norm.rmsnorm", "eps"): [
                unexpected("rmsnorm", "eps"),
                "TypeError: rmsnorm() takes 2 positional arguments but 3 were given",
                "flashinfer.rms() has no keyword `eps` in 2. Drop it.",
            ],
            None: [unexpected("helper", "eps")],
        },
    ),
    "a keyword that two namesakes lose": (
        edited("norm", ", eps=0", "") | edited("triton", ", eps=0", ""),
        {
            ("keyword", "flashinfer.triton.rmsnorm", "eps"): ["flashinfer.triton.rmsnorm() has no keyword `eps` in 2."],
            None: [unexpected("rmsnorm", "eps")],
        },
    ),
    "two renamed keywords": (
        edited("decode", "b=0, c=0", "bb=0, cc=0"),
        {
            ("keyword", "flashinfer.decode.Decode.plan", "b"): [
                unexpected("Decode.plan", "b"),
                "GraphDecode.begin() has no keyword `b` in 2. Use `bb`, which appears to replace it.",
            ],
            ("keyword", "flashinfer.decode.Decode.plan", "c"): [unexpected("Decode.plan", "c")],
        },
    ),
    "a keyword of an inherited constructor": (
        edited("decode", ", layout=0", ""),
        {
            ("keyword", "flashinfer.decode.Decode", "layout"): [
                unexpected("Decode.__init__", "layout"),
                "flashinfer.GraphDecode() has no keyword `layout` in 2. Drop it.",
            ]
        },
    ),
    "a required argument in the middle": (
        edited("norm", "x, weight", "x, out, weight"),
        {
            ("required", "flashinfer.norm.rmsnorm", "out"): [
                "TypeError: rmsnorm() missing 1 required positional argument: 'weight'",
                "TypeError: rmsnorm() missing 1 required positional argument: 'out'",
                "flashinfer.rmsnorm() requires `out` in 2. Add what is missing.",
                "flashinfer.rmsnorm() takes argument 2 as `out`, not `weight`, in 2.",
            ],
            None: ["TypeError: layernorm() takes 1 positional argument but 2 were given"],
        },
    ),
}


@pytest.mark.parametrize(("modules", "messages_by_root"), CASES.values(), ids=CASES)
def test_messages_are_traced_to_their_change(trace, modules, messages_by_root):
    for root, messages in messages_by_root.items():
        assert [change and change.root for change in trace(modules, messages)] == [root] * len(messages)


def test_without_a_baseline_only_one_route_is_one_change_and_its_id_is_an_alias(trace):
    messages = [no_attribute("flashinfer", "rmsnorm"), gone("flashinfer.rmsnorm"), gone("flashinfer.norm.rmsnorm")]
    raised, read, by_its_module = trace(WITHOUT_RMSNORM, messages, with_baseline=False)
    assert raised.root == read.root != by_its_module.root
    assert not raised.for_upstream
    [compared] = trace(WITHOUT_RMSNORM, messages[2:])
    assert compared.symptoms == {raised.root, by_its_module.root}


def test_a_name_that_fits_two_changes_is_an_alias_of_neither(trace):
    modules = edited("norm", ", eps=0", "") | edited("triton", ", eps=0", "")
    [change] = trace(modules, ["flashinfer.rmsnorm() has no keyword `eps` in 2."])
    assert {symptom.name for symptom in change.symptoms} == {"flashinfer.rmsnorm", "flashinfer.norm.rmsnorm"}


@pytest.mark.parametrize(
    ("modules", "message", "for_upstream", "for_the_project"),
    [
        (WITHOUT_RMSNORM, gone("flashinfer.rmsnorm"), "Bring flashinfer.norm.rmsnorm back", "stay on 1."),
        (edited("norm", "eps=", "epsilon="), unexpected("rmsnorm", "eps"), "take `eps` again", "Use `epsilon`"),
        (edited("norm", "eps=0", "eps"), "flashinfer.rmsnorm() requires `eps` in 2.", "a default", "Pass `eps`."),
    ],
)
def test_each_party_is_told_what_it_can_do(trace, modules, message, for_upstream, for_the_project):
    [change] = trace(modules, [message])
    assert for_upstream in change.for_upstream
    assert for_the_project in change.for_the_project


def test_a_wheel_that_cannot_be_read_explains_nothing(trace):
    assert trace({"__init__": "x = ("}, [gone("flashinfer.rmsnorm")]) == [None]
