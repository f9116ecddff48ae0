"""The one entry point for spectrometer files and tables of spectra."""

from os import PathLike
from pathlib import Path

from inversion.files.jcamp import read_jcamp
from inversion.files.procspec import read_procspec
from inversion.files.scan import Scans
from inversion.files.tables import scans_in_table
from mcgpu.errors import InputError
from mcgpu.tabular import Table, read_lines


def read_spectra(
    path: str | PathLike[str], column: str | None = None, sheet: str | None = None
) -> Scans:
    """Read every scan in a file, as a dict from its name to a DataArray (..., wavelength).

    The file is a spectrometer's text export, a ProcSpec or JCAMP-DX file, or a CSV or xlsx table,
    wide or long. Wavelengths ascend, in nm. A scan has the attributes ``units``,
    ``integration_time_ms`` and ``role`` (sample, dark, white or processed) where the file says.
    ``column`` chooses one column of values in a table, and ``sheet`` a worksheet.
    """
    if Path(path).suffix.lower() == ".procspec":
        scans = read_procspec(Path(path))
    else:
        lines = read_lines(path, sheet)
        if not next(filter(str.strip, lines), "").upper().startswith("##TITLE"):
            return scans_in_table(Table.from_lines(lines, str(path)), column)
        scans = read_jcamp(lines, str(path))
    if column is not None:
        raise InputError(f"{path} has no columns; choose among its scans: {', '.join(scans)}")
    return scans
