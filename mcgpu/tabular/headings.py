"""Column headings: the quantity that one names, and the unit that it states."""

import re
import unicodedata

_METRES = {"nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SPELLINGS = {
    r"nanomet(er|re)s?": "nm",
    r"micro(n|met(er|re))s?": "um",
    r"sec(ond)?s?": "s",
    r"minutes?": "min",
    r"(?<=[um])sec": "s",
}
_LENGTH = "|".join(_METRES)
_BRACKETED = re.compile(r"(.*?)\s*[(\[](.*)[)\]]")
_SUFFIXED = re.compile(
    r"(.+?)(?:[_ ]+|\s*[/,]\s*)((?:per[_ ]|1/|/).*|[numμc]?m(?:\^?-1)?|[umμ]?s|min)", re.I
)
_UNIT_CELL = re.compile(
    r"[(\[].*[)\]]|(1?/)?[numμc]?m(\^?-?\d)?|[umμ]?s|min|[mu]?[gl](/m?l)?|-|%.?|counts|a\.?u\.?",
    re.I,
)


def plain(text: str) -> str:
    """Text with micro signs, superscripts and typographic signs in their ordinary forms."""
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip()


def is_unit(cell: str) -> bool:
    """Whether a cell holds a unit alone, as in a row of units below the names."""
    return bool(_UNIT_CELL.fullmatch(plain(cell)))


def split_unit(heading: str) -> tuple[str, str]:
    """Split ``mua (1/cm)`` or ``mua_per_cm`` into a name and a unit, which may be empty."""
    heading = plain(heading)
    match = _BRACKETED.fullmatch(heading) or _SUFFIXED.fullmatch(heading)
    return (match[1], match[2].replace("_", " ").strip()) if match else (heading, "")


def key(name: str) -> str:
    """One spelling for a name, so that ``μs′``, ``mu_s'`` and ``MUSP`` are all ``musp``."""
    text = plain(name).casefold().replace("μ", "mu").replace("λ", "lambda")
    text = re.sub(r"^mu[_ ]?(?=(a|s|sp)\b|(a|s|sp)_)", "mu", text)
    text = re.sub(r"^mus(['′’]|_?prime)", "musp", text)
    return re.sub(r"\W+", "_", text).strip("_")


def conversion(stated: str, wanted: str) -> float | None:
    """The factor from one length, inverse length or time to another; None if they differ in kind.

    Whatever follows an inverse length, as in ``1/mm per mg/mL``, is the caller's to interpret.
    """
    stated = plain(stated).lower().replace("μ", "u")
    for spelling, symbol in _SPELLINGS.items():
        stated = re.sub(spelling, symbol, stated)
    if wanted.startswith("1/"):
        match = re.match(rf"(?:1? ?/ ?|per )({_LENGTH})\b|({_LENGTH})\^?[({{]?-1", stated)
        return _METRES[wanted[2:]] / _METRES[match[1] or match[2]] if match else None
    scale = _METRES if wanted in _METRES else _SECONDS
    return float(f"{scale[stated] / scale[wanted]:.12g}") if stated in scale else None
