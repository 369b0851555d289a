"""What every HTML page shares: the template engine, the styles and small charts."""
