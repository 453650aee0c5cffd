"""Counts a classifier's votes under noise. It needs torch, and never Ray.

Others use `host` and `worker` for jobs, `sampler` and `replay` for one model, and `noise`.
"""
