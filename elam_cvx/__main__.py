"""``python -m elam_cvx`` is the same as ``elam-cvx``."""

import sys

from elam_cvx.cli import main

if __name__ == "__main__":
    sys.exit(main())
