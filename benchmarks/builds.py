"""Works out what compiling kernels costs a workflow, from the cost of each object, and prints a table.

    scripts/python benchmarks/builds.py [--measure ARCH]... [--upstream CLONE] [--folder DIR]

docs/speed.md gives the method. The exit status is 1 if a target is missed, or if any of the work gives a wrong answer.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for the made-up wheels

from rows import cold_night, object_costs, rebuilds
from rows.bench import TABLE_HEAD, Bench


def main() -> int:
    """Print the rows, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--measure", action="append", default=[], metavar="ARCH", help="first measure its costs again")
    parser.add_argument("--upstream", type=Path, help="a clone of FlashInfer with its tags, for the row on nightlies")
    parser.add_argument("--folder", type=Path, help="where to work; it needs 20 GB (default: the temporary folder)")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="ci-tool-builds-", dir=arguments.folder) as folder:
        bench = Bench(Path(folder).resolve(), repeats=1)
        object_costs.use_nvidias_wheels(bench)
        for arch in arguments.measure:
            object_costs.measure(bench, arch)
        rows = [*cold_night.compile_jobs(bench), *rebuilds.next_release(bench)]
        if arguments.upstream:
            rows += rebuilds.nightlies(bench, arguments.upstream)
    print(TABLE_HEAD)
    for row in rows:
        print(row.markdown())
    if any(row.met is False for row in rows):
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
