"""Run a command, and print its time, processor time, peak memory and output as JSON.

A process's peak memory starts at its parent's, so this small process stands between the two.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    printed = subprocess.check_output(sys.argv[1:], text=True)
    seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, peak, printed]))
