"""`python -m ndftree`."""

import sys

from ._cli import main

sys.exit(main())
