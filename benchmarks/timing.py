"""Timing that compares fairly on a machine whose speed drifts."""

from time import perf_counter, sleep

ROUNDS = 3


def timed(job):
    start = perf_counter()
    result = job()
    return result, perf_counter() - start


def race(jobs, rounds=ROUNDS):
    """Each job's best time. Jobs take turns, so that a slow spell falls on all of them."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for place, job in enumerate(jobs):
            sleep(0.15)  # the last library's idle threads spin for a while
            spent = 0
            while spent < 0.25:
                seconds = timed(job)[1]
                best[place], spent = min(best[place], seconds), spent + seconds
    return best
