"""Arrays that carry their derivatives, so that a medium is written as its formulas."""

from __future__ import annotations

from dataclasses import dataclass, field

from inversion.kernels.lanes import Array, namespace

ONE = 1.0  # a parameter's derivative with respect to itself, by which nothing is multiplied


@dataclass(slots=True)
class Dual:
    """A value, and its partial derivative for each parameter (by position) that it depends on."""

    value: Array
    partials: dict[int, Array] = field(default_factory=dict)

    __array_ufunc__ = None  # makes `array * dual` call `__rmul__`

    def __add__(self, other: Dual | Array) -> Dual:
        if isinstance(other, Dual):
            return chain(self.value + other.value, (ONE, self), (ONE, other))
        return Dual(self.value + other, self.partials)

    def __mul__(self, other: Dual | Array) -> Dual:
        if isinstance(other, Dual):
            return chain(self.value * other.value, (other.value, self), (self.value, other))
        return chain(self.value * other, (other, self))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Dual | Array) -> Dual:
        return self + other * -1.0

    def __rsub__(self, other: Array) -> Dual:
        return self * -1.0 + other

    def __truediv__(self, other: Dual) -> Dual:
        reciprocal = 1 / other.value
        value = self.value * reciprocal
        return chain(value, (reciprocal, self), (-value * reciprocal, other))

    def exp(self) -> Dual:
        value = namespace(self.value).exp(self.value)
        return chain(value, (value, self))

    def log(self) -> Dual:
        return chain(namespace(self.value).log(self.value), (1 / self.value, self))

    def clip(self, low: float, high: float) -> Dual:
        value = namespace(self.value).clip(self.value, low, high)
        return chain(value, ((value == self.value).astype(value.dtype), self))

    def mean(self) -> Dual:
        """The mean over wavelength, which is the first of two axes."""

        def mean(x: Array) -> Array:
            return x if isinstance(x, float) else x.mean(axis=0, keepdims=True)

        return Dual(mean(self.value), {p: mean(d) for p, d in self.partials.items()})


def chain(value: Array, *arguments: tuple[Array, Dual]) -> Dual:
    """The chain rule, for a function's ``value`` and its slope along each argument."""
    partials: dict[int, Array] = {}
    for slope, argument in arguments:
        for p, partial in argument.partials.items():
            term = partial if slope is ONE else slope if partial is ONE else slope * partial
            partials[p] = partials[p] + term if p in partials else term
    return Dual(value, partials)
