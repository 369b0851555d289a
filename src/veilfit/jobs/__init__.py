"""The verbs. Each opens its inputs, calls the packages below, and writes its outputs."""
