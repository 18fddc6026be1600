"""Arrays, sparse rows, examples, hashing and the decorators that compile kernels."""
