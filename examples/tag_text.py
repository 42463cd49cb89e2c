"""Finds the places that texts mention, however they are spelled, and replaces each by its proper name and country."""

import warpwood as ww

names, countries = ["York", "New York", "Łódź", "Gießen"], ["GB", "US", "PL", "DE"]
texts = ["From NEW YORK to york.", "Yorkshire is far from Lodz and GIESSEN!"]

places = ww.Trie(names, fold="accents")
print(ww.take(countries, places.extract(texts, whole_words=True)))

tags = [f"{name} ({country})" for name, country in zip(names, countries, strict=True)]
tagged = places.replace(texts, tags, whole_words=True)
print(*tagged, sep="\n")
assert tagged == ["From New York (US) to York (GB).", "Yorkshire is far from Łódź (PL) and Gießen (DE)!"]
