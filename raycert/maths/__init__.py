"""The mathematics that turns vote counts into a radius: pure functions on NumPy arrays.

`confidence` bounds class probabilities from votes, and `certificates` turns the bounds into a
radius for one of the `measures`, in one of the `norms`. `stopping` says when an input has votes
enough. `public` is for users. The rest is internal.
"""
