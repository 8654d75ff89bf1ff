"""Runs torch code in ONNX Runtime, where a small network's update takes a fraction of the time.

`Compiled` calls a function once in torch, while `recorder.py` notes each operation and
`purity.py` notes the Python values that it reads. `operators.py` translates the operations into
a graph (`graph.py`), and from then on `session.py` runs that graph on torch's own memory.
"""

from rlgames.nn.compiler.compiled import Compiled
from rlgames.nn.compiler.forward import Forward, has_convolutions

__all__ = ["Compiled", "Forward", "has_convolutions"]
