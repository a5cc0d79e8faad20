"""Lengths of time in nanoseconds, as the API counts them."""

MILLISECOND = 10**6
SECOND = 10**9
HOUR = 3600 * SECOND
