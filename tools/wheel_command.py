#!python
"""The `dunnock` command of a self-contained wheel. The program lies beside the package, wherever pip put that."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("dunnock")
if package is None or package.origin is None:
    sys.exit("dunnock: its package is not on Python's path")
signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
os.execv(os.path.join(os.path.dirname(package.origin) + ".scripts", "dunnock"), sys.argv)
