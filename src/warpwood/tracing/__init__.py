"""How calls behave while torch or JAX traces them: under compile, export, jit, vmap and grad.

A tracer cannot see into a kernel. So a call that declares the shape of its answer (`forms.py`) is recorded as one
opaque operation, which makes the ordinary call when the graph runs (`calls.py`, `torch.py`, `jax.py`). Every other call
runs outside torch.compile's graph, and refuses traced arrays. `guards.py` has the decorators, and imports no library.
"""
