"""Package origins of our own, and the real clients, for the mirrors' tests and benchmark.

Everything runs in the namespaces that `isolation` makes, so addresses and paths are constants.
"""
