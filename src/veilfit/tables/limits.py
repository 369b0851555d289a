"""The sizes past which input is refused. docs/tables.md states them for users."""

from veilfit.errors import InputError

COLUMNS = 50_000
SPARSE_COLUMNS = 200_000
ENCODED_WIDTH = 200_000
CATEGORIES = 20_000
CLASSES = 1_000
CELL_LENGTH = 100_000
LINE_LENGTH = 4_000_000
UNPACKED_BYTES = 2_000_000_000
"""For what must be unpacked whole: a workbook, a Parquet row group, a key or a model."""
WORKBOOK_CELLS = 50_000_000
STATS_CELLS = 250_000_000
"""For a Stata, SPSS or SAS file, which is read whole."""
CELLS_IN_MEMORY = 1_000_000_000
GZIP_RATIO = 300
"""How far a gzipped file may expand, once it is past `GZIP_ALLOWANCE` characters."""
GZIP_ALLOWANCE = 64_000_000


def check(found: int, limit: int, subject: str, unit: str, remedy: str = "") -> None:
    """Refuse a size that is past its limit."""
    if found > limit:
        raise InputError(f"{subject} has {found:,} {unit}, and the limit is {limit:,}. {remedy}".strip())
