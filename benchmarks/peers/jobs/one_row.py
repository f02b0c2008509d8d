"""Start, log one row and exit, importing nothing but the tracker."""

import sys

import adapter

row = {name: float(value) for name, value in zip(sys.argv[2::2], sys.argv[3::2], strict=True)}
adapter.run("proj", int(sys.argv[1]), lambda log: log(0, row))
