"""The gate for columns that name or number people."""
