"""Ocean Optics ProcSpec files: a zip archive around one XML document."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from inversion.files.scan import Scans, make_scan, named
from mcgpu.errors import InputError

_MAX_BYTES = 2**28
_SPECTRA = {
    "sample": ("sourceSpectra/*", "sample"),
    "dark": (".//darkSpectrum", "dark"),
    "reference": (".//referenceSpectrum", "white"),
}


def read_procspec(path: Path) -> Scans:
    """The processed spectrum, and the raw sample, dark and reference that it came from."""
    try:
        return _scans(_document(path))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (zipfile.BadZipFile, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not a readable ProcSpec file: {error}") from None


def _document(path: Path) -> ElementTree.Element:
    with zipfile.ZipFile(path) as archive:
        member = [entry for entry in archive.infolist() if entry.filename.startswith("ps_")][0]
        if member.file_size > _MAX_BYTES:
            raise ValueError("it unpacks to more than 256 MiB")
        # Firmware strings are written raw, with bytes that XML forbids.
        return ElementTree.fromstring(re.sub(rb"[^\t\n\r -~]", b"", archive.read(member)))


def _scans(root: ElementTree.Element) -> Scans:
    source = root.findall("sourceSpectra/*")[0]
    wavelength = _doubles(source.findall("channelWavelengths")[0])
    scans = []
    steps = [
        step
        for step in root.findall("certificates/*")
        if step.find("processedPixels/*") is not None
    ]
    if steps:
        kind = steps[-1].findall("yUnits")[0].get("class", "")
        units = {
            "Counts": "counts",
            "Absorbance": "absorbance",
            "Reflection": "%",
            "Transmission": "%",
        }
        processed = make_scan(
            wavelength,
            _doubles(steps[-1].findall("processedPixels")[0]),
            {},
            role="processed",
            units=next((unit for word, unit in units.items() if word in kind), None),
            integration_time_ms=float(source.findtext("integrationTime", "0")) / 1000,
        )
        scans.append(("processed", processed))
    for name, (place, role) in _SPECTRA.items():
        for spectrum in root.findall(place)[:1]:
            pixels = [child for child in spectrum if child.tag.startswith("pixelValue")]
            if pixels and len(pixels[0]):
                raw = make_scan(
                    wavelength,
                    _doubles(pixels[0]),
                    {},
                    role=role,
                    units="counts",
                    integration_time_ms=float(spectrum.findtext("integrationTime", "0")) / 1000,
                    saturation=float(spectrum.findtext("spectrometerMaximumIntensity", "0")),
                )
                scans.append((name, raw))
    return named(scans)


def _doubles(element: ElementTree.Element) -> np.ndarray:
    values = np.array([float(child.text or "") for child in element])
    return np.where(np.isfinite(values), values, np.nan)
