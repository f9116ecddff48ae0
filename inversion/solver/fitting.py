"""``fit``: labelled spectra in, a Dataset of properties out, a batch at a time."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import ThreadpoolController

from inversion.calibration.estimate import calibrate
from inversion.calibration.gain import Calibration, Instrument
from inversion.calibration.reference import Reference, check_spectra, distances
from inversion.forward.base import Forward
from inversion.kernels.lanes import on_device
from inversion.media.base import Medium
from inversion.solver.batch import fit_batch
from inversion.solver.problem import Problem
from inversion.solver.results import Results, curve_names, gather_wavelengths
from mcgpu import devices, storage
from mcgpu.config import choice
from mcgpu.errors import InputError, number

_CPU_BATCH = 1 << 20  # points
_GPU_BYTES_PER_POINT = 200
_GPU_BATCH = 1 << 28  # each batch pays again for the iterations of its few slowest spectra
_GPU_WORTHWHILE = 1 << 24  # below this many points the CPU has finished before a GPU starts


def fit(
    spectra: xr.DataArray,
    forward: Forward,
    medium: Medium,
    reference: Reference | Calibration | None = None,
    noise: float | xr.DataArray | None = None,
    device: str = "auto",
    *,
    threads: int | None = None,
    cost: str = "weighted",
    curves: bool | Collection[str] = True,
    progress: Callable[[int], Any] | None = None,
) -> xr.Dataset:
    """Fit every spectrum of ``spectra`` (..., sdd, wavelength), each on its own.

    Without a ``reference``, spectra are absolute reflectance in 1/cm². Points that are NaN are left
    out. ``noise`` is a relative standard deviation, or a DataArray of standard deviations in the
    units of the spectra; by default it is estimated from each spectrum. ``cost="paper"`` minimises
    the plain squared difference of ratios to the reference. ``curves`` chooses the results that
    have a wavelength axis: all, none, or those named. ``progress`` is told how many spectra each
    finished batch held.
    """
    leading = {dim: spectra.sizes[dim] for dim in check_spectra("the spectra", spectra)}
    if not isinstance(medium, Medium):
        raise InputError(f"medium must be Homogeneous, PerWavelength or Skin, not {medium!r}")
    if not hasattr(forward, "log_reflectance"):
        raise InputError(f"forward must be a table, a network or Diffusion, not {forward!r}")
    sdd = distances("the spectra", spectra, forward.sdd)
    wavelength = spectra.coords.variables["wavelength"].values.astype(float)
    sd = _noise(noise, spectra)
    if (np.diff(wavelength) < 0).any():
        descending = (np.diff(wavelength) < 0).all()  # a view, where a copy would double the memory
        order: Any = slice(None, None, -1) if descending else np.argsort(wavelength)
        spectra, wavelength = spectra.isel(wavelength=order), wavelength[order]
        sd = sd.isel(wavelength=order) if isinstance(sd, xr.Variable) else sd

    paper = choice("cost", cost, ("weighted", "paper")) == "paper"
    if paper and noise is not None:
        raise InputError("the paper's cost weighs every point alike, and takes no `noise`")
    device = devices.resolve(
        "cpu" if device == "auto" and spectra.size < _GPU_WORTHWHILE else device
    )
    problem = _problem(forward, medium, reference, sdd, wavelength, paper, device)
    signal = _Rows(spectra.variable, leading)
    spread = _Rows(sd, leading) if isinstance(sd, xr.Variable) else sd

    count, points = math.prod(leading.values()), len(sdd) * len(wavelength)
    fits = len(wavelength) if medium.per_wavelength else 1
    results = Results(problem.model, count * fits, _curves(curves, problem))
    size, workers = _batching(
        problem, count, points + 20 * problem.candidates.basins * fits, threads
    )

    def run(start: int) -> None:
        rows = slice(start, min(start + size, count))
        part = spread[rows] if isinstance(spread, _Rows) else spread
        fit_batch(problem, signal[rows], part, results, start)
        if progress:
            progress(rows.stop - start)

    _run_all(run, range(0, count, size), workers)
    attrs = storage.provenance("fit") | {
        "device": devices.describe(device, workers),
        "probe": forward.probe.to_config(),
        "n": forward.n,
        "forward": repr(forward),
        "medium": repr(medium),
        "calibration": problem.instrument.description,
        "cost": cost,
    }
    return dataset(results, spectra, leading, reference is not None, attrs)


def dataset(
    results: Results, spectra: xr.DataArray, leading: dict, relative: bool, attrs: dict[str, Any]
) -> xr.Dataset:
    """Label ``results`` with the coordinates of the spectra they came from."""
    medium = results.model.medium
    spectrum = {dim: spectra.sizes[dim] for dim in ("sdd", "wavelength") if dim in spectra.dims}
    units = spectra.attrs.get("units", "as measured") if relative else "1/cm^2"
    if medium.per_wavelength:
        variables = gather_wavelengths(results, leading, spectrum, units)
    else:
        variables = results.variables(leading, spectrum, units)
    coords, indexes = dict(spectra.coords.variables), dict(spectra.xindexes)
    for name in (*leading, *coords):
        if name in variables or name in ("absorber", "absorber_units"):
            if name in leading or name in indexes:
                raise InputError(f"rename the spectra's dimension {name!r}, which names a result")
            coords[f"{name}_given"] = coords.pop(name)  # such as the true so2 of a simulation
    if medium.absorbers:
        names, units = (np.array(x, object) for x in (medium.absorbers, results.absorber_units()))
        absorber = xr.Coordinates({"absorber": names})
        coords |= {**absorber.variables, "absorber_units": xr.Variable("absorber", units)}
        indexes |= absorber.xindexes
    return xr.Dataset(variables, xr.Coordinates(coords, indexes), attrs)


class _Rows:
    """Slices of a (..., sdd, wavelength) variable along its flattened leading dimensions.

    Only the rows asked for are copied or, for a lazy array, read.
    """

    def __init__(self, variable: xr.Variable, leading: dict[Any, int]) -> None:
        order = (*leading, *(dim for dim in ("sdd", "wavelength") if dim in variable.dims))
        self._variable = variable if variable.dims == order else variable.transpose(*order)
        self._shape = tuple(leading.values())
        self._spectrum = variable.sizes.get("sdd", 1), variable.sizes["wavelength"]

    def __getitem__(self, rows: slice) -> Any:
        part = self._variable
        if len(self._shape) == 1:
            part = part[rows]
        elif self._shape:
            index = np.unravel_index(np.arange(rows.start, rows.stop), self._shape)
            part = part[tuple(xr.Variable("_row", i) for i in index)]
        return part.compute().data.reshape(-1, *self._spectrum)


def _noise(noise: Any, spectra: xr.DataArray) -> xr.Variable | float | None:
    """A relative noise, or standard deviations laid out as the spectra are."""
    if noise is None:
        return None
    if np.ndim(noise) == 0 and not isinstance(noise, xr.DataArray):
        return number("noise, as a fraction of the signal,", noise, 0, 1, above=True)
    try:
        if isinstance(noise, xr.DataArray):
            aligned = xr.align(spectra, noise, join="exact", copy=False)[1]
            return aligned.variable.set_dims(dict(spectra.sizes))
        return xr.Variable(spectra.dims, np.broadcast_to(noise, spectra.shape))
    except ValueError:
        raise InputError("noise must have the dimensions and coordinates of the spectra") from None


def _curves(curves: bool | Collection[str], problem: Problem) -> list[str]:
    known = curve_names(problem.model)
    if isinstance(curves, bool):
        return known if curves else known[:-1] * problem.model.medium.per_wavelength
    return [
        choice("curve", name, known) for name in ([curves] if isinstance(curves, str) else curves)
    ]


_problems: OrderedDict[tuple, tuple[Problem, tuple]] = OrderedDict()


def _problem(
    forward: Forward,
    medium: Medium,
    reference: Reference | Calibration | None,
    sdd: np.ndarray,
    wavelength: np.ndarray,
    paper: bool,
    device: str,
) -> Problem:
    """Set a problem up, or reuse one of the last few, so that a live loop pays for it once."""
    settings = repr((medium.bounds, medium.fixed))
    key = id(forward), id(medium), id(reference), settings, paper, device
    key += sdd.tobytes(), wavelength.tobytes()  # type: ignore[assignment]
    if known := _problems.get(key):
        return known[0]
    xp = on_device(device)
    if isinstance(reference, Reference):
        calibration: Any = calibrate(reference.at(sdd, wavelength), forward)
    elif reference is None or isinstance(reference, Calibration):
        calibration = reference
    else:
        raise InputError("reference must be a Reference, which holds a spectrum and its properties")
    instrument = Instrument(calibration, forward, sdd, wavelength, medium.per_wavelength, xp)
    grid = wavelength[:1] if medium.per_wavelength else wavelength
    problem = Problem(forward, medium, sdd, grid, instrument, paper, xp)
    _problems[key] = problem, (forward, medium, reference)  # held, so that their ids stay theirs
    if len(_problems) > 4:
        _problems.popitem(last=False)
    return problem


def _batching(problem: Problem, count: int, points: int, threads: int | None) -> tuple[int, int]:
    """Spectra in a batch, and batches at a time."""
    if problem.xp is np:
        workers = min(devices.thread_count(threads), max(count * points >> 15, 1), count)
        size = _CPU_BATCH // points
    else:
        free = (
            problem.xp.cuda.runtime.memGetInfo()[0]
            + problem.xp.get_default_memory_pool().free_bytes()
        )
        workers, size = 1, min(free // _GPU_BYTES_PER_POINT, _GPU_BATCH) // points
    rounds = -(-count // (max(size, 1) * workers))
    return -(-count // (rounds * workers)), workers


def _run_all(run: Callable[[int], None], starts: range, workers: int) -> None:
    # The products are too small for BLAS's own threads to pay.
    with _blas().limit(limits=1, user_api="blas"):
        if workers == 1:
            for start in starts:
                run(start)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            list(pool.map(run, starts))
        finally:
            pool.shutdown(cancel_futures=True)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()
