"""Finds the conserved elements that each exon touches, and how many of its bases they cover.

    python examples/overlaps.py [exons.bed elements.bed]

Without the two BED files it uses a few made-up intervals.
"""

import sys

import numpy as np
import pandas as pd

import warpwood as ww

COLUMNS = ["chromosome", "start", "end"]

if len(sys.argv) == 3:
    exons, elements = (pd.read_csv(path, sep="\t", names=COLUMNS, usecols=[0, 1, 2]) for path in sys.argv[1:])
else:
    exons = pd.DataFrame([("chr1", 100, 200), ("chr1", 500, 600), ("chr2", 100, 200)], columns=COLUMNS)
    elements = pd.DataFrame([("chr1", 150, 170), ("chr1", 190, 500), ("chr2", 0, 999)], columns=COLUMNS)

# One row for each pair that overlaps, with the index of its exon.
pairs = ww.join_overlap(exons, elements, on=("start", "end"), by="chromosome")
shared = np.minimum(pairs.end, pairs.end_right) - np.maximum(pairs.start, pairs.start_right)
assert (shared > 0).all()

exons = exons.join(shared.groupby(level=0).agg(elements="count", bases="sum"))
print(exons.nlargest(3, "bases"))
print(f"{len(shared):,} pairs overlap.")
