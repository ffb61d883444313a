"""JAX's primitives in ONNX's operators.

A rule takes the graph, the term, and a symbol for each operand. It gives the result, or `None` if it does not cover
the term's parameters.
"""
