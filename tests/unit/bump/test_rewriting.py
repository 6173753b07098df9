"""Only the bytes of a pin's version change, in every format."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from packaging.version import Version

from ci_tool.base.errors import UsageError
from ci_tool.base.text import decode
from ci_tool.bump.rewriting import rewrite
from ci_tool.wheels.pins import find_pins
from ci_tool.wheels.pins.places import places_among

# In these files, <V> is a version that has to move. Each 0.6.1 has to stay.
WHEEL = "flashinfer_python-<V>-py3-none-any.whl"
URL = f"https://wheels.test/v<V>/{WHEEL}"
FILES = [
    ("requirements.txt", "# flashinfer-python==0.6.1\nother==0.6.1\nFlashInfer_Python[cu13] == <V>  # not 0.6.1"),
    ("requirements.txt", "flashinfer.python===<V> ; sys_platform == 'darwin'\nflashinfer-tools==0.6.1\n"),
    ("requirements.txt", "flashinfer-cubin==<V>\nflashinfer-jit-cache==<V>+cu134\nflashinfer-jit-cache-sm90a==<V>\n"),
    ("requirements.txt", "flashinfer-python==v<V>\nflashinfer-python>=0.6.1\na==10.6.1\nb==0.6.18\n"),
    ("requirements.txt", f"flashinfer-python @ {URL}\nhttps://wheels.test/flashinfer/other-0.6.1-py3-none-any.whl\n"),
    ("requirements.txt", f"./vendor/{WHEEL}\nhttps://wheels.test/flashinfer_jit_cache-<V>%2Bcu130-cp39-abi3-any.whl"),
    (
        "pyproject.toml",
        '[project]\nversion = "0.6.1"\ndependencies = ["a==0.6.1", "flashinfer_python==<V>"]\n'
        "[project.optional-dependencies]\ngpu = [\n  \"flashinfer_python==<V>\",\n  'flashinfer_cubin==<V>',\n]\n",
    ),
    (
        "pyproject.toml",
        '[tool.poetry.dependencies]\na = "0.6.1"\nflashinfer-python = "<V>"\n'
        '[tool.poetry.dependencies.flashinfer-cubin]\noptional = true\nversion = "==<V>"\n',
    ),
    ("pyproject.toml", f'[tool.uv.sources]\nflashinfer-python = {{ url = "{URL}" }}\n'),
    ("setup.py", 'FI = "<V>"\nsetup(version="0.6.1", install_requires=[f"flashinfer-python=={FI}", "a==0.6.1"])\n'),
    ("setup.cfg", "[metadata]\nversion = 0.6.1\n[options]\ninstall_requires =\n  flashinfer-python==<V>\n"),
    ("environment.yml", "dependencies:\n- a=0.6.1\n- flashinfer-python=<V>\n- pip:\n  - flashinfer-cubin==<V>\n"),
    (
        "Dockerfile",
        "ARG FLASHINFER_VERSION=<V>\nARG OTHER=0.6.1\nFROM a\nARG FLASHINFER_VERSION\n"
        "RUN pip install other==$OTHER \\\n  # 0.6.1\n  flashinfer-jit-cache==${FLASHINFER_VERSION}+cu$(cuda)\n",
    ),
    ("Dockerfile", "ENV A=0.6.1 FI=<V>\nENV B <V>\nRUN pip install a==$A flashinfer-python==$FI flashinfer-cubin==$B"),
    ("Dockerfile", f"RUN curl -O {URL} \\\n && pip install {WHEEL} \\\n && rm {WHEEL}\n"),
    ("a.sh", 'V="${V:-<V>}"\npip install "flashinfer-python==$V"\nV=0.6.1\npip install other==$V\n'),
    ("a.sh", "V=<V>\nif new; then V=<V>; fi\npip install flashinfer-python==$V\n"),
    ("a.sh", 'pip install "flashinfer-jit-cache==<V>+${CUDA}" other==0.6.1\n'),
    ("a.sh", "wget https://wheels.test/v<V>/flashinfer_cubin-<V>-py3-none-any.whl\n"),
    ("a.sh", 'ALL=(\n  other==0.6.1\n  "flashinfer-python==<V>"\n)\npip install "${ALL[@]}"\n'),
    (
        "versions.json",
        '{"variable": {\n"A_VERSION": {"default": "0.6.1"},\n"FLASHINFER_VERSION": {\n"type": "string",\n'
        '"default": "<V>"\n},\n"B": {"default": "0.6.1"}}, "flashinfer-cubin": "<V>"}',
    ),
]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le", "cp1252"]
VERSIONS = st.builds(
    "0.{}.{}{}".format, st.integers(6, 11), st.integers(1, 19), st.sampled_from(["", ".post1", "rc2", ".dev3"])
)


def moved(name, data, new, old="0.6.1"):
    """Return the file's bytes with the pins of the old version moved."""
    pins = find_pins([name], lambda _: decode(data), None, named=True)
    places = [place for place in places_among(pins.all_pins) if place.version == Version(old)]
    return rewrite(name, data, pins.files[name].reader, places, Version(new)).after


@pytest.mark.parametrize(("name", "text"), FILES, ids=[name for name, _ in FILES])
def test_each_pin_moves_and_nothing_else(name, text):
    assert moved(name, text.replace("<V>", "0.6.1").encode(), "0.7.0").decode() == text.replace("<V>", "0.7.0")


@given(st.sampled_from(FILES), VERSIONS, VERSIONS, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(ENCODINGS))
def test_there_and_back_changes_only_the_version(file, old, new, line_end, encoding):
    assume(old != new)
    name, text = file
    if not name.endswith(".json"):
        text = f"# Caf\xe9 0.6.1\n{text}"

    def saved_with(version):
        return text.replace("0.6.1", old).replace("<V>", version).replace("\n", line_end).encode(encoding)

    there = moved(name, saved_with(old), new, old)
    assert there == saved_with(new)
    assert moved(name, there, old, new) == saved_with(old)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"# \xff\x81\xfe\nflashinfer-python==0.6.1\r\n\n", b"# \xff\x81\xfe\nflashinfer-python==0.7.0\r\n\n"),
        (b"flashinfer-python==0.6.1.0", b"flashinfer-python==0.7.0"),
        (
            b"flashinfer-python==0.6.1\nflashinfer-cubin==0.6.1.post1\nflashinfer-jit-cache==0.6.18",
            b"flashinfer-python==0.7.0\nflashinfer-cubin==0.6.1.post1\nflashinfer-jit-cache==0.6.18",
        ),
    ],
    ids=["invalid-bytes", "other-spelling", "longer-versions"],
)
def test_odd_bytes_and_versions(before, after):
    assert moved("requirements.txt", before, "0.7.0") == after


def test_a_number_that_equals_the_version_is_no_pin():
    text = 'ratio = 0.6\n[project]\ndependencies = ["flashinfer-python==%s"]'
    assert moved("pyproject.toml", (text % "0.6.0").encode(), "0.7.0", "0.6.0").decode() == text % "0.7.0"


@pytest.mark.parametrize(
    ("name", "text", "new", "error"),
    [
        (
            "a.sh",
            "V=0.6.1\npip install flashinfer-python==$V\npip install b==$V",
            "0.7.0",
            r"a.sh:1 .* b==0.6.1 .a.sh:3",
        ),
        ("setup.py", 'V = "0.6.1"\nr = [f"flashinfer-python=={V}", f"b>={V}"]', "0.7.0", "also that of b>=0.6.1"),
        ("a.sh", "MINOR=0.6\npip install flashinfer-python==$MINOR.1", "0.7.0", "a.sh:2. cannot be moved"),
        ("requirements.txt", "flashinfer-python==0.6.1,<0.7", "0.7.0", "cannot be moved"),
        ("requirements.txt", f"{URL}#sha256=ab12", "0.7.0", "a hash"),
        ("requirements.txt", f"https://wheels.test/ab/{'c' * 60}/{WHEEL}", "0.7.0", "a hash"),
        ("requirements.txt", URL, "0.7.0.dev20261011", "for a nightly"),
        ("requirements.txt", "flashinfer-python==0.6.1\n" + "# 0.6.1\n" * 200, "0.7.0", "limit of 200"),
    ],
    ids=lambda value: value[:12],
)
def test_what_cannot_be_moved_is_refused(name, text, new, error):
    with pytest.raises(UsageError, match=error):
        moved(name, text.replace("<V>", "0.6.1").encode(), new)
