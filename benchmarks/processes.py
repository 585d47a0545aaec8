"""Run Python afresh, for benchmarks that count start-up."""

import os
import subprocess
import sys
from pathlib import Path


def run_python(*arguments, **environment):
    root = {"PYTHONPATH": str(Path(__file__).parent.parent)}
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, env=os.environ | root | environment, check=True, capture_output=True)
