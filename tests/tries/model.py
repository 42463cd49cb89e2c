"""A trie as a plain list of rows, with the rules of the manual written out."""

import unicodedata

from rapidfuzz.distance import OSA, Levenshtein

STROKES = str.maketrans("łøđħŧı", "lodhti")


def folded(text, fold):
    if fold is None:
        return text
    text = text.casefold()
    if fold == "case":
        return text
    return "".join(map(_without_marks, text)).translate(STROKES)


def _without_marks(character):
    parts = unicodedata.normalize("NFD", character)
    bare = "".join(part for part in parts if not "\u0300" <= part <= "\u036f")
    return unicodedata.normalize("NFC", bare) if bare != parts and (character.isalpha() or not bare) else character


def _shared_length(first, second):
    return max(end for end in range(min(len(first), len(second)) + 1) if first[:end] == second[:end])


class PlainTrie:
    def __init__(self, keys=(), weights=None, fold=None, repeats="merge"):
        self.fold, self.keeps_repeats = fold, repeats == "keep"
        self.spellings = []  # by row, or None
        self.keys, self.weights = {}, {}  # by the row of each entry
        self.insert(keys, weights)

    def compared(self, key):
        return folded(key, self.fold) if isinstance(key, str) else key if isinstance(key, bytes) else tuple(key)

    def insert(self, keys, weights=None):
        rows, known = [], {key: row for row, key in self.keys.items()}
        for place, key in enumerate(keys):
            row = len(self.spellings)
            self.spellings.append(key)
            if key is not None:
                row = row if self.keeps_repeats else known.setdefault(self.compared(key), row)
                self.keys[row] = self.compared(key)
                self.weights[row] = self.weights.get(row, 0) + (1 if weights is None else weights[place])
            rows.append(-1 if key is None else row)
        return rows

    def remove(self, keys):
        going, before = {self.compared(key) for key in keys if key is not None}, len(self.keys)
        self.keys = {row: key for row, key in self.keys.items() if key not in going}
        self.spellings = [None if key is None or self.compared(key) in going else key for key in self.spellings]
        return before - len(self.keys)

    def entry_of(self, row):
        return row if self.keeps_repeats else self.find(self.spellings[row])

    def remove_rows(self, rows):
        going = {self.entry_of(row) for row in rows if row >= 0}
        if not self.keeps_repeats:
            return self.remove([self.spellings[row] for row in going])
        for row in going:
            self.spellings[row] = None
            del self.keys[row]
        return len(going)

    def set_weights(self, rows, weights):
        self.weights |= {self.entry_of(row): weight for row, weight in zip(rows, weights, strict=True) if row >= 0}

    def add_weights(self, rows, weights):
        for row, weight in zip(rows, weights, strict=True):
            if row >= 0:
                self.weights[self.entry_of(row)] += weight

    @property
    def node_count(self):
        keys = {key.encode() if isinstance(key, str) else key for key in self.keys.values()}
        return 1 + len({key[: end + 1] for key in keys for end in range(len(key))})

    def find(self, query):
        return min(
            (row for row, key in self.keys.items() if query is not None and key == self.compared(query)), default=-1
        )

    def weight_at(self, row):
        return 0 if self.spellings[row] is None else self.weights[self.entry_of(row)]

    def longest_prefix(self, query):
        query = None if query is None else self.compared(query)
        found = [(-len(key), row) for row, key in self.keys.items() if query is not None and query[: len(key)] == key]
        return min(found)[1] if found else -1

    def match_length(self, query):
        if query is None:
            return 0
        along = max((_shared_length(key, self.compared(query)) for key in self.keys.values()), default=0)
        return max(end for end in range(len(query) + 1) if len(self.compared(query[:end])) <= along)

    def starting_with(self, prefix):
        prefix = None if prefix is None else self.compared(prefix)
        found = [(key, row) for row, key in self.keys.items() if prefix is not None and key[: len(prefix)] == prefix]
        return [row for _, row in sorted(found)]

    def near(self, query, edits, k=None, transpositions=True, of_prefixes=False):
        """Pairs of a row and its distance."""
        if query is None:
            return []
        measure, query, found = (OSA if transpositions else Levenshtein).distance, self.compared(query), []
        for row, key in self.keys.items():
            distance = min(measure(query, key[:end]) for end in range(0 if of_prefixes else len(key), len(key) + 1))
            found += [(distance, -self.weights[row], row)] * (distance <= edits)
        return [(row, distance) for distance, _, row in sorted(found)[:k]]

    def complete(self, prefix, k, edits=0):
        return [row for row, _ in self.near(prefix, edits, k, of_prefixes=True)]


def assert_same(trie, model, queries):
    """Every call but `fuzzy` and `scan`."""
    rows = list(range(len(model.spellings)))
    assert (len(trie), trie.node_count) == (len(model.keys), model.node_count)
    for name in ("find", "longest_prefix", "match_length", "starting_with"):
        assert getattr(trie, name)(queries).tolist() == list(map(getattr(model, name), queries)), name
    assert trie.count(queries).tolist() == [len(model.starting_with(query)) for query in queries]
    assert trie.complete(queries, 3).tolist() == [model.complete(query, 3) for query in queries]
    assert trie.weights_at(rows).tolist() == list(map(model.weight_at, rows))
    assert [key or None for key in trie.keys_at(rows).tolist()] == [key or None for key in model.spellings]
