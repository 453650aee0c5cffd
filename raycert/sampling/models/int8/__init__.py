"""`precision: int8`: a classifier becomes an ONNX graph, and its layers become integer ones.

All but `running` import the `onnx` extra at once.
"""
