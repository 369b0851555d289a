"""The `groups` release."""
