"""`python -m dbloupe`."""

import sys

from dbloupe.cli.main import main

sys.exit(main())
