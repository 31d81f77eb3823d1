"""Runs the dftracer_inspect beside it. `python -m` would also import from the working directory."""

import sys

from dftracer_inspect.main import main

if __name__ == "__main__":
    sys.exit(main())
