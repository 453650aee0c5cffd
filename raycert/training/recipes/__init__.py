"""The built-in losses. Each is a section whose keys are `train.args`, and is called as a `Loss`.

`sweep.train.RECIPES` lists them.
"""
