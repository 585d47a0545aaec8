"""Random streams and variates. Every number is a pure function of the seed and its address."""

STREAM_VERSION = 2
"""Raised by any change that alters what a seed gives, so that stored runs are never mixed."""
