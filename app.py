"""Opens the Lockstep app. The same as `asr app`."""

import sys

from asr.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["app", *sys.argv[1:]]))
