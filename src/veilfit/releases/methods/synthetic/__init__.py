"""The `synthetic` release: new rows, made from private answers alone."""
