"""From solved parameters to named results with limits, and from those to a Dataset."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from inversion.calibration.correction import at_columns
from inversion.kernels.lanes import Array, copy_to_host, to_host
from inversion.media.base import Parameter, Quantity
from inversion.solver import intervals, status
from inversion.solver.model import Model, Prediction, tiles
from inversion.solver.objective import Linearised
from inversion.solver.problem import Problem, Solution
from mcgpu.dual import Dual

Sizes = Mapping[Any, int]

_SIDES = {"": "", "_low": ", lower 95% limit", "_high": ", upper 95% limit"}


class Results:
    """Host arrays for a whole job, with one row a spectrum, filled a batch at a time."""

    def __init__(self, model: Model, count: int, curves: Collection[str]) -> None:
        self.model = model
        middle = model.predict((model.low + model.high) / 2, jacobian=False)
        self.quantities = list(_scalars(model, middle))
        self.scalar_names = [q.name + side for q in self.quantities for side in _SIDES]
        self.scalar_names += ["residual", "gain", "status"]
        self.scalars = np.full((len(self.scalar_names), count), np.nan, dtype=np.float32)
        self.scalars[-1] = status.BAD_DATA
        self.curves = {
            name: np.empty((count, *model.shape[name != "fitted" :]), dtype=np.float32)
            for name in curves
        }

    def mark_bad(self, rows: np.ndarray) -> None:
        for curve in self.curves.values():
            curve[rows] = np.nan

    def add(self, problem: Problem, solution: Solution, noise_known: bool, rows: Any) -> None:
        """Assess a batch and store it at ``rows``, which ascend."""
        xp = problem.xp
        everyone = xp.arange(len(rows))
        for tile in tiles(xp, len(rows), len(solution.objective.data)):
            at = solution.objective.linearise(solution.theta[:, tile], everyone[tile])
            found = self._assess(problem, solution, tile, at, noise_known)
            place = rows[tile]
            packed = xp.empty((len(self.scalar_names), len(place)), dtype=np.float32)
            for i, name in enumerate(self.scalar_names):
                packed[i : i + 1] = found[name]
            run = slice(place[0], place[-1] + 1)
            unbroken = run.stop - run.start == len(place)
            self.scalars[:, run if unbroken else place] = to_host(packed)
            for name, curve in self.curves.items():
                whole = xp.broadcast_to(found[name], (*curve.shape[1:], len(place)))
                if unbroken:
                    copy_to_host(xp.moveaxis(whole, -1, 0), curve[run])
                else:
                    curve[place] = to_host(xp.moveaxis(whole, -1, 0))

    def _assess(
        self, problem: Problem, solution: Solution, tile: slice, at: Linearised, noise_known: bool
    ) -> dict[str, Array]:
        xp, model = problem.xp, problem.model
        fit = intervals.misfit(problem, at, noise_known)
        covariance = intervals.covariance(problem, at, fit)
        covariance *= intervals.coverage_factor(fit.freedom) ** 2
        found = self._with_limits(at.prediction, covariance)

        ambiguous = solution.margin[tile] < status.RIVAL_MARGIN * fit.scale
        if ambiguous.any():
            which = xp.flatnonzero(ambiguous)
            rival = model.predict(solution.rival[:, tile][:, which])
            for name, other in self._with_limits(rival, covariance[..., which]).items():
                if name.endswith(("_low", "_high")) and found[name].shape[1] == len(ambiguous):
                    widen = xp.minimum if name.endswith("_low") else xp.maximum
                    found[name][:, which] = widen(found[name][:, which], other)

        relative = at.points[-1] / xp.maximum(at.weight, 1e-30)
        found["residual"] = xp.sqrt((relative**2).sum(axis=0) / xp.count_nonzero(at.weight, axis=0))
        shift = None if at.modes is None else problem.modes @ at.modes[-1]
        found["gain"] = 1.0 if shift is None else xp.exp(-shift.mean(axis=0))
        if "fitted" in self.curves:
            fitted = at.prediction.log_r.value
            if problem.instrument.log_gain is not None:
                fitted = fitted + at_columns(problem.instrument.log_gain, at.prediction.columns)
            found["fitted"] = xp.exp(
                fitted if shift is None else fitted - shift.reshape(fitted.shape)
            )
        theta, converged = solution.theta[:, tile], solution.converged[tile]
        found["status"] = status.classify(problem, at, theta, fit, converged, ambiguous, found)
        return found

    def _with_limits(self, prediction: Prediction, covariance: Array) -> dict[str, Array]:
        found: dict[str, Array] = {}
        for quantity, x in _scalars(self.model, prediction).items():
            low, high = intervals.limits(quantity, x, covariance)
            found |= dict(
                zip((quantity.name + s for s in _SIDES), (x.value, low, high), strict=True)
            )
        for curve in self.model.medium.curves():
            x, name = prediction.optics[curve.name], curve.name
            found[name] = x.value
            if f"{name}_low" in self.curves or f"{name}_high" in self.curves:
                limits = intervals.limits(curve, x, covariance.astype(np.float32))
                found[f"{name}_low"], found[f"{name}_high"] = limits
        return found

    def variables(self, leading: Sizes, spectrum: Sizes, signal_units: str) -> dict[str, Any]:
        """The Dataset's variables, for spectra with these leading and last dimensions."""
        dims, shape = tuple(leading), tuple(leading.values())
        scalars = dict(zip(self.scalar_names, self.scalars.reshape(-1, *shape), strict=True))
        medium, variables = self.model.medium, {}

        def add(q: Quantity, side: str, values: np.ndarray, *more: Any) -> None:
            attrs = {"units": q.units, "long_name": q.long_name + _SIDES[side]}
            variables[q.name + side] = xr.Variable((*dims, *more), values, attrs)

        for side in _SIDES if medium.absorbers else ():
            values = np.stack([scalars[name + side] for name in medium.absorbers], axis=-1)
            units = " or ".join(dict.fromkeys(self.absorber_units()))
            add(Quantity("concentration", "concentration", units), side, values, "absorber")
        for quantity in self.quantities:
            for side in _SIDES if quantity.name not in medium.absorbers else ():
                add(quantity, side, scalars[quantity.name + side])
        for curve in medium.curves():
            for side in _SIDES:
                if (stored := self.curves.get(curve.name + side)) is not None:
                    add(curve, side, stored.reshape(*shape, -1), "wavelength")
        if "fitted" in self.curves:
            fitted = self.curves["fitted"].reshape(*shape, *spectrum.values())
            add(Quantity("fitted", "fitted spectrum", signal_units), "", fitted, *spectrum)
        add(Quantity("residual", "relative RMS residual", "1"), "", scalars["residual"])
        add(Quantity("gain", "fitted gain over the calibrated gain", "1"), "", scalars["gain"])
        names = np.asarray(status.NAMES[scalars["status"].astype(int)], dtype=object)
        variables["status"] = xr.Variable(dims, names, {"long_name": "status of the fit"})
        return variables

    def absorber_units(self) -> list[str]:
        units = {quantity.name: quantity.units for quantity in self.quantities}
        return [units[name] for name in self.model.medium.absorbers]


def gather_wavelengths(
    results: Results, leading: Sizes, spectrum: Sizes, signal_units: str
) -> dict[str, Any]:
    """``Results.variables`` where each wavelength was a fit of its own."""
    rows = {**leading, "_fit": spectrum["wavelength"]}
    each = results.variables(rows, {**spectrum, "wavelength": 1}, signal_units)
    variables = {}
    for name, x in each.items():
        x = x.isel(wavelength=0, missing_dims="ignore").transpose(..., "_fit")
        x = xr.Variable((*x.dims[:-1], "wavelength"), x.values, x.attrs)
        if name == "status":
            variables["wavelength_status"] = x
        else:  # errors that wavelengths share do not average away, so the limits are averaged too
            is_curve = name in results.curves
            variables[name] = x if is_curve else x.mean("wavelength", keep_attrs=True)

    # A spectrum has its wavelengths' commonest problem, unless it is as rare as chance makes it.
    codes = results.scalars[-1].reshape(*rows.values())
    shares = np.stack([(codes == code).mean(axis=-1) for code in range(status.OK)], axis=-1)
    shares[..., status.BAD_DATA] *= shares[..., status.BAD_DATA] > 0.75  # the rest are masked
    worst = np.where(shares.sum(axis=-1) > 0.05, shares.argmax(axis=-1), status.OK)
    names = np.asarray(status.NAMES[worst], dtype=object)
    return variables | {"status": xr.Variable(tuple(leading), names, each["status"].attrs)}


def curve_names(model: Model) -> list[str]:
    return [curve.name + side for curve in model.medium.curves() for side in _SIDES] + ["fitted"]


def _scalars(model: Model, prediction: Prediction) -> dict[Quantity, Dual]:
    curves = model.medium.curves()
    scalars: dict[Quantity, Dual] = {
        _as_reported(p): prediction.values[p.name]
        for p in model.parameters
        if all(p.name != curve.name for curve in curves)
    }
    scalars |= model.medium.derived(prediction.values, model.basis)
    for curve in curves[:2]:
        mean = replace(
            curve, name=f"{curve.name}_mean", long_name=f"mean {curve.long_name}", ripple=0.0
        )
        scalars[mean] = prediction.optics[curve.name].mean()
    return scalars


def _as_reported(p: Parameter) -> Quantity:
    """Limits stop at a bound only where it is nature's and not the search's."""
    low = p.low if p.soft[0] or p.low < 0 else min(p.low, 0.0)
    high = p.high if p.soft[1] else np.inf
    if p.prior or p.low == p.high:
        low, high = min(p.low, 0.0), np.inf if p.name != "g" else 1.0
    return Quantity(p.name, p.long_name, p.units, low, high, p.log)
