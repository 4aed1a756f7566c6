import os
import sys

if __name__ == "__main__":
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():  # noqa: PTH109 (pathlib could come from there)
        del sys.path[0]  # So that this imports just what the `rltrain` command would.

    from rltrain.cli import main

    sys.exit(main())
