"""One adapter for each library that a model can come from. `builders.py` lists them."""
