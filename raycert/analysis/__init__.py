"""From stored votes to certificates and accuracy. It needs neither torch nor Ray.

Others start from `results.read_results`, and use the types of `source`, `derive`, `imported` and
`curves`, the functions of `votes`, `compare` and `status`, and the public `run.Run`.
"""
