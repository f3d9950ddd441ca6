"""Times `envcheck run` side by side with importing TensorFlow and listing its GPUs.

python scripts/benchmark.py TARGET_PYTHON [--envcheck PATH] [--rounds N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

IMPORT = "import tensorflow as tf; print(tf.config.list_physical_devices('GPU'))"


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and the peak resident megabytes of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} exited with status {process.returncode}; benchmark a healthy environment")
    return seconds, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--envcheck", default="envcheck")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    commands = {
        "envcheck": [arguments.envcheck, "run", "--python", arguments.python, "--format", "json", "--no-fix-script"],
        "import": [arguments.python, "-c", IMPORT],
    }
    # Alternating spreads any disturbance over both; the first round only warms the file cache.
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(arguments.rounds + 1)][1:]
    medians = {name: statistics.median(one[name][0] for one in rounds) for name in commands}
    for name, seconds in medians.items():
        print(f"{name:9}{seconds:7.3f} s{max(one[name][1] for one in rounds):6.0f} MB")
    print(f"envcheck is {medians['import'] / medians['envcheck']:.1f} times faster")


if __name__ == "__main__":
    main()
