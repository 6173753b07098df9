"""The script in a bug report, on real wheels with planted faults: it fails on the bad one, and passes on the good."""

import shutil

import pytest

from harness.bug_reports import assert_it_stands_alone, script_in
from harness.wheels import restamp

ATTENTION = "paged-attention/test_attention.py"
DECODE = f"{ATTENTION}::test_paged[bf16-decode-head128-gqa-NHD-page16]"
ROPE = "rope/test_rope.py::test_pos_ids[bf16-plain-head128-neox-2k]"
APPEND = "paged-attention/test_append.py::test_append[bf16-head64-kvtuple-gqa-NHD-page16]"

PYTHON_FAULTS = [
    ("flashinfer/decode.py", r"(self\._cached_q_data_type = )q_data_type", r"\1torch.float16"),
    (
        "flashinfer/__init__.py",
        r"\Z",
        """
del apply_llama31_rope
_sound_rope, _sound_norm = apply_rope_pos_ids_inplace, norm.rmsnorm
def apply_rope_pos_ids_inplace(q, k, pos_ids, **options):
    if not q.is_contiguous():
        raise ValueError("q has to be contiguous")
    return _sound_rope(q, k, pos_ids, **options)
norm.rmsnorm = lambda *args, **options: _sound_norm(*args, **options).float()
""",
    ),
    ("flashinfer/testing/__init__.py", r"\Z", "\nfrom .moved import timer\n"),
]
# Each case meets one of those faults, whose error has these words.
AT_HOST = {
    "rope/test_rope.py::test_pos_ids[bf16-plain-head128-interleaved-partial-inplace-fusedqkv-2k]": "to be contiguous",
    DECODE: "does not match the q_data_type",
    "rope/test_rope.py::test_offsets[bf16-llama31-head128-neox-2k]": "has no attribute 'apply_llama31_rope'",
    "norm/test_norms.py::test_rmsnorm[bf16-plain-width4096]": "output has the wrong shape or dtype",
    "imports/test_imports.py::test_import[flashinfer.testing]": "No module named 'flashinfer.testing.moved'",
}
HEADERS = "flashinfer/data/include/flashinfer"
# These are edits of test_emulated_numbers.py, so the modules are built only once for both.
KERNEL_FAULTS = [
    pytest.param(
        (f"{HEADERS}/pos_enc.cuh", r"/ float\(rotary_dim\)\)", "/ float(rotary_dim + 2))"),
        {ROPE: "rotated q differs from its reference"},
        id="with-the-reference",
        marks=pytest.mark.slow,
    ),
    pytest.param(
        (f"{HEADERS}/attention/variants.cuh", r"params.sm_scale \* math::log2e", r"\g<0> * 1.05f"),
        {DECODE: "output differs from its reference"},
        id="with-some-elements",
        marks=pytest.mark.longest,
    ),
    pytest.param(
        (f"{HEADERS}/page.cuh", r"for \(uint32_t i = cta_id; i < nnz;", "for (uint32_t i = cta_id; i <= nnz;"),
        {APPEND: "illegal memory access in kernel"},
        id="bad-address",
        marks=pytest.mark.longest,
    ),
]


def check_scripts(tool, good, bad, level, errors):
    """Take each case's script out of its bug report, and run it as a command on both wheels."""
    options = ("--level", level, "--reruns", "0")
    suites = [f"--suite={case}" for case in errors]
    result = tool("run", "--flashinfer", bad, "--baseline", good, *options, *suites).expect(1)
    files = {}
    for number, failure in enumerate(result.report["failures"]):
        script = script_in((result.out / failure["bug_report"]).read_text())
        assert_it_stands_alone(script)
        assert len(script.splitlines()) <= (30 if level == "host" else 75)
        files[failure["script"]["test"]] = tool.write(f"repro_{number}.py", script)
    assert files.keys() == errors.keys()

    for case, file in files.items():
        command = (*options, "--baseline", "none", "--", "python", file)
        [failure] = tool("run", "--flashinfer", bad, *command).expect(1).report["failures"]
        assert errors[case] in failure["evidence"]
    each = " && ".join(f"python {file}" for file in files.values())
    tool("run", "--flashinfer", good, *options, "--", "sh", "-c", each).expect(0)


@pytest.mark.slow
def test_faults_in_the_python_layer(real_tool, real_wheel, tmp_path):
    bad = restamp(real_wheel, "0.6.19", PYTHON_FAULTS).save(tmp_path)
    check_scripts(real_tool, real_wheel, bad, "host", AT_HOST)


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler, and no wheel brings one")
@pytest.mark.parametrize(("edit", "errors"), KERNEL_FAULTS)
def test_faults_in_kernels(real_tool, real_wheel, tmp_path, edit, errors):
    bad = restamp(real_wheel, "0.6.19", [edit]).save(tmp_path)
    check_scripts(real_tool, real_wheel, bad, "emulate", errors)
