"""The verbs: protect, train, predict, compare and audit."""
