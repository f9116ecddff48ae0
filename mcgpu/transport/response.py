"""The detectors' radial response, which ``mcgpu.model`` holds so that it loads without numba."""

from mcgpu.model.response import COLUMNS, radial_response

__all__ = ["COLUMNS", "radial_response"]
