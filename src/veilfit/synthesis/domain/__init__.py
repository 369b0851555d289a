"""Finding a column's categories, range and bins privately."""
