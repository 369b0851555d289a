"""Kernel methods: the SVM, the enclosing ball, and the kernels that they share."""
