"""A user's test that needs one of FlashInfer's downloads. Every server here is on the loopback address."""

import shutil

import pytest

from harness.wheels import package

pytestmark = pytest.mark.slow

FMHA_FOLDER = "2d6a5a029eefcc388ec0ceb87efb55d8bcce5c3c/fmha/trtllm-gen"  # as 0.6.18 names it
DECODE = """
import flashinfer, pytest, torch
def test_decode():
    query = torch.randn(1, 4, 128, dtype=torch.half, device="cuda")
    cache = torch.randn(1, 2, 4, 16, 128, dtype=torch.half, device="cuda")
    workspace = torch.zeros(1 << 24, dtype=torch.uint8, device="cuda")
    pages, lengths = (torch.tensor(rows, dtype=torch.int32, device="cuda") for rows in ([[0]], [3]))
    out = flashinfer.decode.trtllm_batch_decode_with_kv_cache(query, cache, workspace, pages, lengths, 3)
    assert out.shape == query.shape
"""
WITH_DOWNLOADS = """
@pytest.mark.parametrize("server", ["lacks-the-file", "refuses"])
def test_download(monkeypatch, server):
    monkeypatch.delenv("FLASHINFER_NO_DOWNLOAD")
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # FlashInfer would wait a minute between its attempts
    if server == "refuses":
        monkeypatch.setattr(flashinfer.jit.cubin_loader, "FLASHINFER_CUBINS_REPOSITORY", "http://127.0.0.1:9/")
    test_decode()
"""


@pytest.fixture
def run_as_b200(real_tool, real_wheel):
    def run(code, *options, **env):
        suite = real_tool.write("test_it.py", code)
        wheel = ("--flashinfer", real_wheel, "--baseline", "none", "--reruns", "0", "--retries", "0")
        return real_tool("run", "--level", "host", "--arch", "10.0a", *wheel, "--suite", suite, *options, **env)

    return run


def test_a_cubin_that_cannot_be_downloaded_advises_prebuilt(run_as_b200, new_server):
    server = new_server()
    result = run_as_b200(DECODE + WITH_DOWNLOADS, FLASHINFER_CUBINS_REPOSITORY=server.url, no_proxy="127.0.0.1")
    result.expect(3, "Give ci-tool run --prebuilt")
    assert (result.causes, result.report["counts"]["failed"]) == ([("artifact-download", "infrastructure")], 3)
    assert server.hits("checksums.txt")


def test_prebuilt_lets_the_same_test_pass_at_the_host_level(run_as_b200, index):
    cubins = {
        "flashinfer_cubin/__init__.py": "__version__ = '0.6.18'\ndef get_cubin_dir(): return __path__[0]",
        f"flashinfer_cubin/{FMHA_FOLDER}/checksums.txt": "0 include/flashInferMetaInfo.h",
        f"flashinfer_cubin/{FMHA_FOLDER}/include/flashInferMetaInfo.h": "// a header",
    }
    modules = {
        "flashinfer_jit_cache/__init__.py": "__version__ = '0.6.18+cu130'\ndef get_jit_cache_dir(): return 'none'"
    }
    index.publish(package("flashinfer-cubin", "0.6.18", cubins), root="/whl")
    index.publish(package("flashinfer-jit-cache", "0.6.18+cu130", modules), root="/whl/cu130")
    options = ("--prebuilt", "--index-url", f"{index.url}/whl/")
    run_as_b200(DECODE, *options, FLASHINFER_CUBIN_CHECKSUM_DISABLED="1").expect(0, "1 passed")


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler, and no wheel brings one")
def test_a_built_in_case_gets_no_placeholder_where_its_module_is_built(real_tool, real_wheel):
    case = "gemm/test_fp8.py::test_gemm_fp8_nt_groupwise_with_trtllm"
    wheel = ("--flashinfer", real_wheel, "--baseline", "none", "--reruns", "0", "--retries", "0")
    result = real_tool("run", "--level", "compile", "--arch", "10.0a", *wheel, "--suite", case)
    assert result.expect(3, "Give ci-tool run --prebuilt").causes == [("artifact-download", "infrastructure")]
