"""Timing that all the benchmarks share."""

import time


def seconds(job, repeats=3, budget=3.0):
    """The best of a few warm runs. Slow jobs stop repeating once `budget` seconds are spent."""
    job()
    times = []
    while not times or (len(times) < repeats and sum(times) < budget):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times)
