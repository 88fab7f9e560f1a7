"""Draw the picture in how-it-works.md, from made-up rows: `python docs/picture.py`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from sklearn.cluster import KMeans

COLOURS = np.array(["#0072b2", "#e69f00", "#009e73"])
LISTS, SCANNED, K = 16, 3, 7
TITLES = [
    "1. Build: group nearby rows into lists",
    "2. Search: read only the nearest lists",
    "3. Predict: let the nearest rows vote",
]

rng = np.random.default_rng(3)
rows, query = rng.random((450, 2)), np.array([0.47, 0.52])
centres = np.array([[0.25, 0.65], [0.75, 0.6], [0.5, 0.1]])
labels = np.linalg.norm(rows[:, None] - centres + rng.normal(0, 0.05, (450, 3, 2)), axis=2).argmin(
    1
)
lists = KMeans(LISTS, random_state=0).fit(rows)
is_scanned = np.isin(lists.labels_, lists.transform([query])[0].argsort()[:SCANNED])
distances = np.linalg.norm(rows - query, axis=1)
nearest = distances.argsort()[:K]

figure = Figure(figsize=(10.5, 3.8), layout="constrained")
panels = figure.subplots(1, 3)
grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 500)] * 2), axis=-1)
cells = lists.predict(grid.reshape(-1, 2)).reshape(500, 500)
for axes, title in zip(panels, TITLES, strict=True):
    axes.set(xticks=[], yticks=[], xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axes.set_title(title, loc="left", size=11)
for axes in panels[:2]:
    for cell in range(LISTS):
        axes.contour(*grid.transpose(2, 0, 1), cells == cell, [0.5], colors="#bbb", linewidths=0.6)
panels[0].scatter(*rows.T, 12, COLOURS[labels])
panels[1].scatter(*rows.T, 12, np.where(is_scanned, COLOURS[labels], "#e4e4e4"))
panels[2].scatter(*rows.T, 70, COLOURS[labels], alpha=0.2, linewidths=0)
panels[2].scatter(*rows[nearest].T, 70, COLOURS[labels[nearest]])
panels[2].add_patch(Circle(query, 1.08 * distances[nearest[-1]], fill=False, ls=":"))
panels[2].set(xlim=query[0] + [-0.16, 0.16], ylim=query[1] + [-0.16, 0.16])
for axes in panels[1:]:
    axes.scatter(*query, 200, "black", marker="*", label="the query")
panels[1].legend(loc="lower right")
figure.savefig(Path(__file__).with_name("how-it-works.png"), dpi=100)
