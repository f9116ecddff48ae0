import pytest


@pytest.fixture(scope="session")
def small():
    """Make the description of a campaign of a fraction of a second, with any key replaced."""

    def describe(**changes):
        return {
            "probe": {"rings": {"sdd": [0.05, 0.1], "width": 0.02}},
            "layers": [{"n": 1.4, "mua": "mua", "mus": "mus", "g": 0.8}],
            "vary": {"mua": {"range": [2, 10]}, "mus": {"range": [50, 100]}},
            "sampling": {"method": "latin-hypercube", "cases": 12},
            "photons": 5000,
            "method": "direct",
            **changes,
        }

    return describe


@pytest.fixture(scope="session")
def files():
    """Every byte of a store's data and metadata, by file."""

    def read(store):
        found = (path for path in store.rglob("*") if path.is_file() and path.suffix != ".lock")
        return {str(path.relative_to(store)): path.read_bytes() for path in found}

    return read
