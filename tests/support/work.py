"""Counts work, where a test could otherwise only time it."""

import cProfile


def calls_in(function, *arguments):
    """How many functions it calls in this thread, with each step of a generator."""
    with cProfile.Profile() as profile:
        function(*arguments)
    return sum(entry.callcount for entry in profile.getstats())
