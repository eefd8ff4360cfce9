"""The heat map of scores against traits."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from genesieve import get
from genesieve._core.significance import FDR
from genesieve._docs import shared_arguments
from genesieve.pl._common import finish, panels
from genesieve.pl._heatmap import draw_nothing, label_size, short

_STARS = (FDR, 0.01, 0.001)


@shared_arguments
def associations(
    adata: AnnData, *, key: str = "associate", ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Draw each score's correlation with each trait. Stars mark the adjusted p-value.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.associate`.

    Returns
    -------
    The axes, unless the figure is shown.
    """
    table = get.associations_df(adata, key=key)
    if table.empty:
        return finish(draw_nothing(ax, "No scores to test"), show)
    scores = table["score"].unique()
    shape = len(scores), len(table) // len(scores)
    r, p = (table[name].to_numpy().reshape(shape) for name in ("correlation", "p_adjusted"))
    tests = [
        f"{short(trait)}: {short(group)} vs {short(versus)}" if group else short(trait)
        for trait, group, versus in table[["trait", "group", "versus"]].to_numpy()[: shape[1]]
    ]
    rows = [short(name) for name in scores]
    width = 1.6 + label_size(rows) + 0.62 * max(shape[1], 2)
    height = 0.8 + 0.7 * label_size(tests) + 0.24 * max(shape[0], 5)
    (axis,) = panels(ax, size=(width, height))
    image = axis.imshow(r, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    for (i, j), value in np.ndenumerate(r):
        stars = "*" * sum(p[i, j] < level for level in _STARS)
        text = "–" if np.isnan(value) else f"{round(value, 2) + 0:.2f}{stars}"
        colour = "white" if abs(value) > 0.6 else "black" if stars else "0.4"
        axis.text(j, i, text, ha="center", va="center", size=7, color=colour, in_layout=False)
    axis.set_xticks(range(shape[1]), tests, rotation=40, ha="right", rotation_mode="anchor")
    axis.set_yticks(range(shape[0]), rows)
    axis.tick_params(labelsize="small", length=0)
    axis.set_title("FDR: * 5%, ** 1%, *** 0.1%", size="small")
    axis.grid(visible=False)
    axis.figure.colorbar(image, ax=axis, shrink=min(1, 3 / height), label="correlation")
    return finish(axis, show)
