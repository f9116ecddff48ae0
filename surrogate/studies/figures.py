"""The plot that several studies share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from surrogate.network.examples import Floats

COLOURS = ("tab:orange", "tab:blue")
"""Of the paper's network and of ours."""


def parity(
    axes: Axes, simulated: Floats, predicted: Floats, sdd: tuple[float, ...], title: str
) -> PathCollection:
    """Predicted against simulated, both ``(sdd, case)``, with each distance in its own colour."""
    colour = np.broadcast_to(np.array(sdd)[:, None], simulated.shape)
    points = axes.scatter(simulated, predicted, s=6, c=colour, cmap="viridis", linewidths=0)
    ends = [simulated[simulated > 0].min(), simulated.max()]
    axes.plot(ends, ends, color="black", linewidth=0.7)
    axes.set_title(title, fontsize="medium")
    return points


def scaled(values: Floats, like: Floats) -> Floats:
    """On the scale on which each distance of ``like`` runs from 0 to 1."""
    return (values - like.min(1, keepdims=True)) / np.ptp(like, axis=1, keepdims=True)
