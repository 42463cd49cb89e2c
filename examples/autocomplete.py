"""Suggests places as someone types, whatever their case, accents and typos, and learns from their clicks.

Give it a file with a name, a tab and a population on each line, such as GeoNames' places, to use that instead of the
few below:

    python examples/autocomplete.py places.tsv.gz
"""

import sys

from pyarrow import csv

import warpwood as ww

CLICK = 10_000  # a click counts for as much as this many inhabitants
FEW_PLACES = [
    ("São Paulo", 12_400_000),
    ("São Luís", 1_100_000),
    ("Santiago", 6_300_000),
    ("Łódź", 660_000),
    ("London", 8_900_000),
    ("Londrina", 580_000),
    ("Springfield", 114_000),
    ("Springfield", 169_000),
]


def read_places(path):
    options = csv.ReadOptions(column_names=["name", "population"]), csv.ParseOptions(delimiter="\t", quote_char=False)
    return csv.read_csv(path, *options).columns


def best_rows(places, typed):
    """Exact beginnings come first. A longer prefix earns more typos."""
    return places.complete(typed, 3, max_distance=min(len(typed) // 4, 2))


def suggest(places, typed):
    rows = best_rows(places, typed)
    return list(zip(places.keys_at(rows).to_pylist(), places.weights_at(rows).tolist(), strict=True))


def main(paths):
    names, populations = read_places(paths[0]) if paths else zip(*FEW_PLACES, strict=True)
    places = ww.Trie(names, populations, fold="accents", repeats="keep")  # towns of one name stay apart
    print(places, f"in {places.nbytes / 1e6:.1f} MB")
    for typed in ("sao p", "LODZ", "lnodon", "springf"):
        print(f"{typed}: {suggest(places, typed)}")
    assert "London" in dict(suggest(places, "lnodon"))

    # People keep choosing the second Springfield, until it comes first. Other threads may go on asking meanwhile.
    first, second = best_rows(places, "springf")[:2]
    while best_rows(places, "springf")[0] != second:
        places.add_weights(second, CLICK)
    print(f"springf, after the clicks: {suggest(places, 'springf')}")
    places.remove_rows(first)  # only that one
    assert first not in best_rows(places, "springf")

    places.insert("Zażółć Nowa", 1200)
    print(f"zazolc: {suggest(places, 'zazolc')}")
    assert suggest(places, "zazolc")[0] == ("Zażółć Nowa", 1200)


if __name__ == "__main__":
    main(sys.argv[1:])
