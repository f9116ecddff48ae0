import pytest

TWO_RUNS = """\
# Two short runs, in cm.
1.0                 # file version
2                   # number of runs

first.mco A         # output
2000                # photons
0.01 0.02           # dz dr
12 7 3              # nz nr na
2                   # layers
1.0                 # above
1.37 1.5 100 0.9 0.1
1.4 2 10 -0.2 1E8
1.33                # below

second.mco A
1000
0.01 0.01
5 5 1
1
1.0
1.5 5 0 0 0.2
1.0
"""


@pytest.fixture
def two_runs():
    return TWO_RUNS


@pytest.fixture
def mci(tmp_path, monkeypatch):
    """Write an input file into an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def write(text=TWO_RUNS, encoding="utf-8"):
        path = tmp_path / "input.mci"
        path.write_bytes(text.encode(encoding))
        return path

    return write
