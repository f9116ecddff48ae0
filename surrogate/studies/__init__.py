"""The paper's studies, for its network and ours side by side.

Each module named here has ``run(setup)``, which returns a table and a figure.
"""

STUDIES = ("parity", "size", "extrapolation", "alternatives", "timing")
