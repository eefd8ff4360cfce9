"""A designed panel: its genes in each cell type, and what each further gene buys."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from genesieve import _arguments
from genesieve._anndata.designed_panel import read_designed
from genesieve._docs import shared_arguments
from genesieve.pl._common import finish, literal, palette, panels

_DOT = 110  # the area for a gene that is detected in every cell, in square points


@shared_arguments
def panel_expression(
    adata: AnnData,
    *,
    n_genes: int = 100,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw each gene in each cell type, with the genes sorted by the type in which they peak.

    A dot's area is the share of cells in which the gene is detected. Its colour is the type's
    mean, from the gene's lowest type to its highest, after any adjustment.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.design_panel` has run.
    n_genes
        Draw at most this many of the first genes.

    Returns
    -------
    The Axes, unless the figure is shown.
    """
    result = read_designed(adata, key)
    whole, types = result["panel"]["gene"].tolist(), result["params"]["groups"]
    means = result["standardised"][:, : _arguments.integer("n_genes", n_genes, at_least=1)]
    order = np.argsort(means.argmax(axis=0), kind="stable")
    level = ((means - means.min(axis=0)) / np.maximum(np.ptp(means, axis=0), 1e-12))[:, order]
    width = 2.2 + 0.075 * max(map(len, types)) + 0.18 * max(len(order), 10)
    height = 0.9 + 0.075 * max(map(len, whole)) + 0.18 * max(len(types), 10)
    (ax,) = panels(ax, size=(width, height))

    rows, columns = np.indices(level.shape)
    sizes = _DOT * result["detected"][:, order]
    dots = ax.scatter(columns, rows, sizes, level, cmap="Reds", vmin=0, vmax=1, ec="0.5", lw=0.3)
    genes = [literal(whole[j]) for j in order]
    ax.set_xticks(range(len(order)), genes, rotation=90, fontsize="small")
    ax.set_yticks(range(len(types)), [literal(name) for name in types], fontsize="small")
    ax.set(xlim=(-0.7, len(order) - 0.3), ylim=(len(types) - 0.3, -0.7))
    part = "" if len(order) == len(whole) else f"First {len(order)} of "
    ax.set_title(f"{part}{len(whole)} genes for {literal(result['params']['groupby'])}")

    for share in (0.1, 0.5, 1):
        ax.scatter([], [], _DOT * share, color="0.5", label=f"{share:.0%}")
    ax.legend(title="Detected in", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    across, up = 0.18 * max(len(order), 10), 0.18 * max(len(types), 10)
    place = ax.inset_axes((1 + 0.2 / across, 0, 0.12 / across, 0.7 / up))
    bar = ax.figure.colorbar(dots, cax=place)
    bar.set_ticks([0, 1], labels=["Lowest mean", "Highest mean"], fontsize="small")
    return finish(ax, show)


@shared_arguments
def panel_gain(
    adata: AnnData,
    *,
    n_types: int = 5,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw how the separation of the cell types grows with each further gene.

    Separation describes the reference. :func:`~genesieve.tl.stability` measures accuracy on
    held-out cells.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.design_panel` has run.
    n_types
        Name this many of the types that the whole panel separates worst.

    Returns
    -------
    The Axes, unless the figure is shown.
    """
    result = read_designed(adata, key)
    curves, types = result["separation"], result["params"]["groups"]
    weights = result["types"]["weight"].to_numpy()[: len(types)]
    order = [k for k in np.argsort(curves[:, -1], kind="stable") if weights[k]]
    n_named = _arguments.integer("n_types", n_types, at_least=0)
    colours = palette(types[k] for k in order[:n_named])
    (ax,) = panels(ax, size=(7.0, 4.0))

    ax.plot(np.average(curves, axis=0, weights=weights), "k", lw=2.5, zorder=4, label="All types")
    for place, k in enumerate(order[:n_named]):
        dashes = "--" if place % 2 else "-"  # two types that are confused share a curve
        ax.plot(curves[k], ls=dashes, color=colours[types[k]], zorder=3, label=literal(types[k]))
    for k in order[n_named:]:
        ax.plot(curves[k], color="0.85", lw=0.8)
    ax.set(xlim=(0, curves.shape[1] - 1), ylim=(0, 1.02), title="What each further gene buys")
    ax.set(xlabel="Genes", ylabel="Separation in the reference")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return finish(ax, show)
