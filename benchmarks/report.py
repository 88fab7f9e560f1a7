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
LIBRARIES = ("faiss-cpu", "scikit-learn", "hnswlib", "scann", "lorann", "rabitqlib", "pynndescent")
SECTIONS = {
    "ratios": (tables.ratios_table, *SETS),
    "races": (tables.races_table, *SETS),
    "builds": (tables.builds_table, *SETS),
    "graph": (tables.graph_table, "graph"),
    "kinds": (tables.kinds_table, "kinds"),
    "memory": (tables.memory_table, "memory"),
    "votes": (tables.votes_table, "votes"),
    "compact": (tables.compact_table, "compact"),
    "worst-case": (tables.noise_table, "worst-case"),
    "auto": (tables.auto_table, "auto"),
    "any-query": (tables.any_query_table, "any-query"),
    "any-query-large": (tables.large_query_table, "any-query-large"),
    "plain-faiss": (tables.plain_faiss_table, "plain-faiss"),
    "interfaces": (tables.interfaces_table, "interfaces"),
    "bytes": (tables.scale_table, "bytes"),
    "embeddings": (tables.embeddings_table, "embeddings"),
    "tables": (tables.boosting_table, "tables"),
    "passages": (tables.passages_table, "passages"),
    "hybrid": (tables.hybrid_table, "hybrid"),
    "one-off": (tables.one_off_table, "one-off"),
    "sparse": (tables.sparse_table, "sparse"),
    "confidence": (tables.confidence_table, "confidence"),
    "filters": (tables.filters_table, "filters"),
    "changes": (tables.changes_table, "changes"),
    "radius": (tables.radius_table, "radius"),
    "server": (tables.server_table, "server"),
    "text": (tables.text_table, "text"),
    "trust": (tables.trust_table, "trust"),
    "reading": (tables.reading_table, "reading"),
    "scale": (tables.scale_table, "scale"),
    "cluster": (tables.cluster_table, "cluster"),
    "growth": (tables.growth_table, "growth"),
}


def machine():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return (
        f"{named[1] if named else platform.machine()}, {faiss.omp_get_max_threads()} threads, the "
        f"kernel on {kernel.native.instruction_sets()[0]}, Python {platform.python_version()};\n"
        + ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
        + "."
    )


def sections(results):
    """Each table of the page whose jobs have results."""
    if all(name in results for name in SETS):
        races = [race for name in SETS for race in results[name]["races"]]
        raced = sorted(
            {f"{race['peer']} ({race['setting'].split(', effort')[0]})" for race in races}
        )
        yield "machine", f"{machine()}\nThe searches were raced against {'; '.join(raced)}."
        plot(results, DOCS / "speed.png")
    for section, (make_table, *jobs) in SECTIONS.items():
        if all(job in results for job in jobs):
            yield section, make_table(*(results[job] for job in jobs))


def write(results):
    made = list(sections(results))
    for page in (DOCS / "benchmarks.md", Path(__file__).with_name("README.md")):
        text = page.read_text()
        for name, table in made:
            start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
            if start in text:
                text = f"{text.partition(start)[0]}{start}{table}\n{end}{text.partition(end)[2]}"
        page.write_text(text)
