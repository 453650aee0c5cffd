"""From stored votes to certificates and accuracy. It needs neither torch nor Ray.

Others start from `results.read_results`, and use the types of `source`, `derive`, `imported`,
`curves` and `seeds`, the functions of `votes`, `compare`, `classes` and `status`, and the
public `run.Run`.
"""
