"""The `anonymize` release."""
