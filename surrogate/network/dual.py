"""Arrays that carry their derivatives, so that each formula is written without them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from array_api_compat import array_namespace

Array = Any


@dataclass(slots=True)
class Dual:
    """An array, and its derivative with respect to each named input on which it depends."""

    value: Array
    slopes: dict[str, Array] = field(default_factory=dict)

    def __add__(self, other: Dual | Array) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.value + other, self.slopes)
        return Dual(self.value + other.value, _merged(self.slopes, other.slopes))

    def __mul__(self, other: Dual | Array) -> Dual:
        if not isinstance(other, Dual):
            return self.chain(self.value * other, other)
        return self.chain(self.value * other.value, other.value) + other.chain(0.0, self.value)

    def __sub__(self, other: Dual | Array) -> Dual:
        return self + other * -1.0

    def __rsub__(self, other: float) -> Dual:
        return self * -1.0 + other

    def __truediv__(self, other: Dual) -> Dual:
        inverse = 1 / other.value
        return self * other.chain(inverse, -inverse * inverse)

    def chain(self, value: Array, derivative: Array) -> Dual:
        """A function of this array, given its value and its derivative."""
        return Dual(value, {name: slope * derivative for name, slope in self.slopes.items()})

    def at_least(self, low: float) -> Dual:
        """Floored at ``low``. The slope is kept, so that a solver can find its way back."""
        xp = array_namespace(self.value)
        return Dual(xp.where(self.value < low, low, self.value), self.slopes)

    def log(self) -> Dual:
        return self.chain(array_namespace(self.value).log(self.value), 1 / self.value)

    def sqrt(self) -> Dual:
        root = array_namespace(self.value).sqrt(self.value)
        return self.chain(root, 0.5 / root)


def _merged(first: dict[str, Array], second: dict[str, Array]) -> dict[str, Array]:
    return {
        **first,
        **second,
        **{name: first[name] + second[name] for name in first.keys() & second},
    }
