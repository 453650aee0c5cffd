"""Running on Ray. No other package imports Ray.

Others may use `connect` for a pool of actors, and `head`, `upload`, `job` and `entrypoint` to send
a sweep to a cluster as a job. Importing those does not import Ray.
"""
