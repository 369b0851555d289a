"""Telling a file's format from its first bytes, and opening it."""

import re
from pathlib import Path

from veilfit.errors import InputError
from veilfit.tables.cells import Part
from veilfit.tables.formats.delimited import DelimitedPart
from veilfit.tables.formats.feather import FeatherPart
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.parquet import ParquetPart
from veilfit.tables.formats.stats import READERS, read_stats
from veilfit.tables.formats.svmlight import SvmlightPart, is_svmlight
from veilfit.tables.formats.text import TextFile
from veilfit.tables.formats.workbook import read_workbook

_SIGNATURES = {
    "Excel": rb"PK\x03\x04",
    "Parquet": rb"PAR1(?![,;\t|\w])",
    "Feather": rb"ARROW1\0\0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SPSS portable": rb"[^,;\t|\n]{0,80}ASCII SPSS PORT FILE",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_NOT_READ = {
    "an old or password-protected Excel workbook": rb"\xd0\xcf\x11\xe0",
    "an encrypted Parquet file": rb"PARE[^\t -~]",
    "a Feather file of version 1": rb"FEA1\0",
    "an Arrow stream": rb"\xff\xff\xff\xff",
    "a SAS catalog of formats": rb"\0{12}\xc2\xea\x81\x63",
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\*",
    "an ORC file": rb"ORC[\0-\x08\x0b-\x1f]|ORC\n.?[\0-\x08]",
    "an Avro file": rb"Obj\x01",
    "an R data file": rb"RD[ABX][23]\n|X\n\0\0\0",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK.\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE)",
    "an HDF5 file": rb"\x89HDF",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a NumPy file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a PDF document": rb"%PDF-",
    "a JSON file": rb"""(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[""",
    "an XML or HTML file": rb"(\xef\xbb\xbf)?\s*<(?i:\?xml|!doctype|html|table[ >])",
    "an ARFF file": rb"(%[^\n]*\n|\s)*@(?i:relation) ",
}
_PACKED = {
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "LZ4": rb"\x04\x22\x4d\x18",
    "7-Zip": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "tar": rb".{257}ustar(\0|  \0)",
    "gzip twice": rb"\x1f\x8b",
}


def open_file(path: Path, options: ReadOptions) -> Part:
    """Open a file by its content, whatever its name."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. A table is read more than once, so save it first.")
    try:
        file = TextFile.at(path.absolute(), options.encoding)
        start = file.first_bytes(4096)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if options.strict and options.columns and b"\0" not in start:
        start = b""  # With no header, these bytes are someone's values, and no value may cause a refusal.
    if format := _matching(_SIGNATURES, start):
        if file.gzipped:
            raise InputError(f"{path.name} is a gzipped {format} file. Unpack it first.")
        return _open_binary(file.path, format, options)
    if kind := _matching(_NOT_READ, start):
        raise InputError(
            f"{path.name} is {kind}, which veilfit does not read. Save the table as CSV or Parquet."
        )
    if packer := _matching(_PACKED, start):
        raise InputError(f"{path.name} is packed with {packer}. Unpack it first.")
    with file.open() as lines:
        head = lines.block(500_000)
    if not options.columns and is_svmlight(path.name, head):
        if options.strict and not options.public_attributes:
            return SvmlightPart(file, 1, 2, any_index=True, lenient=True)
        return SvmlightPart.open(file, lenient=options.strict)
    return DelimitedPart.open(file, head, options)


def statistics_format(path: Path) -> str | None:
    """Name the format of a Stata, SPSS or SAS file, or return None for any other."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        format = _matching(_SIGNATURES, stream.read(4096))
    return format if format in READERS else None


def _matching(signatures: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, start, re.DOTALL)), None)


def _open_binary(path: Path, format: str, options: ReadOptions) -> Part:
    if format == "Excel":
        return read_workbook(path, options)
    if format == "Parquet":
        return ParquetPart.open(path)
    if format == "Feather":
        return FeatherPart.open(path)
    return read_stats(path, format, options)
