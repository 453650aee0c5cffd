"""Runs a sweep on any pool of workers: plans, skips what is stored, dispatches and commits.

Others use `submit`, `workers`, `refusals`, `planning`, `forecast`, `advice`, `replays` and
`rebuilding`.
"""
