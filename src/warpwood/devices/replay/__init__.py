"""Records the GPU work of a call once, and replays it from native code.

A call that never synchronizes makes the same launches whenever its arrays have the same shapes and dtypes. So it runs
once on arrays that have no memory (`recorder.py`), which gives a plan (`plan.py`). A small native function fills in the
addresses of the real arrays and makes the launches (`native.py`), for Python or for XLA (`xla.py`).
"""
