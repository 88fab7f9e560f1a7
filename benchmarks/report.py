"""Results into the pages of docs/."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import faiss

from ann_knn import kernel
from benchmarks import tables
from benchmarks.plot import plot
from benchmarks.tables import SETS

DOCS = Path(__file__).parent.parent / "docs"
LIBRARIES = ("faiss-cpu", "scikit-learn", "hnswlib", "scann", "lorann", "rabitqlib")


def machine():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return (
        f"{named[1] if named else platform.machine()}, {faiss.omp_get_max_threads()} threads, the "
        f"kernel on {kernel.native.instruction_sets()[0]}, Python {platform.python_version()};\n"
        + ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
        + "."
    )


def write(results):
    sections = {name: tables.search_table(results[name]) for name in SETS} | {
        "machine": machine(),
        "ratios": tables.ratios_table(results),
        "promises": tables.promises(results),
        "votes": tables.votes_table(results["votes"]),
        "compact": tables.compact_table(results["compact"]),
        "worst-case": tables.noise_table(results["worst-case"]),
        "auto": tables.auto_table(results["auto"], results["sweep"]),
        "fitting": tables.fitting_table(results["fitting"]),
        "filters": tables.filters_table(results["living"]),
        "trust": tables.trust_table(results["living"]),
        "reading": tables.reading_table(results["reading"]),
        "scale": tables.scale_table(results["scale"]),
        "cluster": tables.cluster_table(results["cluster"]),
    }
    page = DOCS / "benchmarks.md"
    page.write_text(
        re.sub(
            r"<!-- ([\w-]+) -->\n.*?<!-- /\1 -->",
            lambda found: f"<!-- {found[1]} -->\n{sections[found[1]]}\n<!-- /{found[1]} -->",
            page.read_text(),
            flags=re.DOTALL,
        )
    )
    plot(results, DOCS / "recall-throughput.png")
