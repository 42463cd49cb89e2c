"""Importing this registers warpwood's operators with torch, for a process that loads an exported program.

``torch.compile``, ``torch.export`` and ``torch.vmap`` need no such import.
"""

from warpwood.queues.topk import Best
from warpwood.tracing.torch import name_for_saving

name_for_saving(Best)
