"""`python -m torchentropy` is the `torchentropy` command."""

import sys

from torchentropy.cli import main

if __name__ == "__main__":
    sys.exit(main())
