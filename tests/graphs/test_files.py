import gzip

import numpy as np
import pandas as pd
import pytest
from numpy import inf
from scipy import io
from scipy.sparse.csgraph import dijkstra

import warpwood as ww
from benchmarks.graphs import to_scipy
from tests.places import on_hardware


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "edges").write_bytes(content.encode() if isinstance(content, str) else content)
        return ww.Graph.read(tmp_path / "edges", **options)

    return read


CLEAN = "source,target,weight\n1,2,0.5\n2,3,1.25\n"
SAME = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "blank rows and comments": "# roads\n\nsource,target,weight\n,,\n1,2,0.5\n% more\n\n2,3,1.25",
    "titles": "Roads of the north, 2024\nexported,,\n\nFROM,To,Length\n1,2,0.5\n2,3,1.25\n",
    "title and no header": "Roads of the north\n1,2,0.5\n2,3,1.25\n",
    "semicolons": "sep=;\nu;v;cost\n1;2;0,5\n2;3;1,250\n",
    "tabs": "src\tdst\tname\tdistance\n1\t2\t\t0.5\n2\t3\tHigh Street\t1.25\n",
    "spaces": "  1   2\t0.5\n2 3 1.25  \n",
    "spaces and decimal commas": "1 2 0,5\n2 3 1,25\n",
    "padding": 'source, target, name, weight\n1, 2, "a, b", 0.5\n2, 3, c, 1.25\n',
    "header in a comment": "# weight source target\n0.5 1 2\n1.25 2 3\n",
    "no header and more columns": "1,2,0.5,x\n2,3,1.25,y\n",
    "other columns": ',v,note,u,weight\n0,2,"two\n\nlines, ""quoted""",1,5e-1\n1,3,x;y,2,1.25\n',
    "ids that were floats": "source,target,weight\n1.0,2,0.5\n2.0,3,1.25\n",
    "trailing separators": "source,target,weight,\n1,2,0.5,\n2,3,1.25,\n",
    "a space after each comma": "1, 2, 0.5\n2, 3, 1.25\n",
    "a space after each comma, and a header": "source, target, weight\n1, 2, 0.5\n2, 3, 1.25\n",
    "a title as wide as the rows": "Roads from 2024\nto_stop from_stop cost\n2 1 0.5\n3 2 1.25\n",
    "a header in an earlier comment": "# columns: id source target weight\n# -----\n0,1,2,0.5\n1,2,3,1.25\n",
    "comments of three words": "# some small roads\n1 2 0.5\n#1 3 9\n2 3 1.25\n",
    "another separator in a field": "1,2,0.5,Mo;Tu\n2,3,1.25,We;Th\n",
    "ids as NumPy saves them": "1.000000000000000000e+00 2.0e+00 0.5\n2 3e+00 1.25\n",
    "DIMACS under a title": "Roads\nc---\np sp 3 2\na 1 2 0.5\na 2 3 1.25\n",
    "DIMACS": "c roads\np sp 3 2\na 1 2 0.5\nc more\na 2 3 1.25\n",
    "Matrix Market": "%%MatrixMarket matrix coordinate real general\n% roads\n3 3 2\n1 2 .5\n2 3 1.25\n",
    "Parquet": pd.DataFrame({"Weight": [0.5, 1.25], "from": [1, 2], "to": [2, 3]}, index=[5, 9]).to_parquet(),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_returns_the_clean_result(read, form):
    graph = read(SAME[form])
    assert (graph.vertices.tolist(), graph.distances([1, 3]).tolist()) == ([1, 2, 3], [[0, 0.5, 1.75], [inf, inf, 0]])
    assert read(SAME[form], directed=False).distances(3, 1) == 1.75


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        (f"{2**53 + 1} -4\n", [-4, 2**53 + 1]),
        (f"{2**64 - 1},0\n", [0, 2**64 - 1]),
        ("007,7\n", ["007", "7"]),
        ("NA,null\nnull,New York\n", ["NA", "New York", "null"]),
        ('Map\nfrom,to\n"#a","b,c"\n', ["#a", "b,c"]),
        ("first,second\n1,2\n", [1, 2]),
        ("source,target\n", []),
        ("Road network\nfrom to\nOslo Bergen\n", ["Bergen", "Oslo"]),
        ("node1,node2\na,b\n", ["a", "b"]),
        ("from to weight\na b 1,5\n", ["a", "b"]),
        ("Gate 1,Gate 2\n", ["Gate 1", "Gate 2"]),
        ("1.10,1.1\n", ["1.1", "1.10"]),
    ],
)
def test_ids_stay_exact(read, content, ids):
    assert read(content).vertices.tolist() == ids


def test_named_columns(read):
    content = "a,b,time,length\n1,2,7,9\n"
    assert [read(content, columns=names).distances(1, 2) for names in (("A", "b", "time"), ("a", "b"), (0, 1, 3))] == [
        7,
        1,
        9,
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("u,v,length,cost\n1,2,3,4\n", "'length' and 'cost' could each be.*columns="),
        ("u,v,time\n1,2,3\n", "no column is named like a weight.*'time'.*columns="),
        ("a,b,c\n1,2,3\n", "no two columns.*'a', 'b', 'c'.*columns="),
        ("a,b,c\nx,y,3\ny,z,4\n", "no two columns"),
        ("to,distance\nRio,430\nRecife,440\n", "no two columns are named like an edge's ends"),
        ("u,v,from,to\n1,2,3,4\n", "several pairs"),
        (CLEAN + "\n3,4\n", "line 5: '3,4' does not have 3 fields"),
        (CLEAN + "3,4,\n", "line 4: the weight is empty"),
        (CLEAN + ",4,1\n", "line 4: a vertex is empty"),
        (CLEAN + "3,4,far\n", "line 4: the weight 'far' is not a number"),
        (CLEAN + "3,4,nan\n", "line 4: the weight 'nan'"),
        (CLEAN + "3,4,-1\n", "line 4: the weight '-1' is negative"),
        (CLEAN + '3,"4,1\n4,5,1\n', "line 4"),
        ("1 2\n2 3 1\n3 4 1\n", "line 1"),
        ("1\t2\t1,250\n", "line 1.*decimals or thousands"),
        ("1;2;1.250\n2;3;0,5\n", "line 1.*point"),
        ("a b\n#c d\n", "line 2.*comment or an edge"),
        ("name,u,v,length\nMain,1,2,5\n#7 Road,2,3,6\n", "line 3.*comment or an edge"),
        (CLEAN + "#N/A,3,6\n", "line 4.*comment or an edge"),
        ("# src dst timestamp\n1\t2\t1600000000\n", "no column is named like a weight"),
        ("#id,first,second,km\n1,10,11,5\n", "no two columns"),
        ("a,b,,km\n1,2,1999,5\n", "no two columns"),
        ("Node A  Node B  Year built\n1 2 1999\n", "line 1.*neither an edge nor a header"),
        ("depot,hub\n1,2\n2,3\n3,depot\n", "line 4: 'depot'"),
        ("A 1\nA 2 5\n1 2 3\n2 3 4\n", "line 1"),
        (CLEAN + "3,NA,1\n", "line 4: 'NA' is no vertex"),
        ("from,to\n1,2\n2,3\nfrom,to\n3,4\n", "line 4: 'from' is no vertex"),
        ("1.23457E+11,5\n", "line 1.*lost digits"),
        ("a b 1,5\nb c 2,5\n", "line 1.*two columns or mark decimals"),
        ("1,2,,1999\n", "line 1: the weight is empty"),
        ("source,target,\n10,11,5\n", "no column is named like a weight"),
        ("from;to;weight\n1;2;980\n2;3;1.250\n", "line 3.*decimals or thousands"),
        ("# Nodes: 4 Edges: 5\n1 2\n", "line 2.*claims 5"),
        ("p sp 3 2\na 1 2 5\n", "line 2: the file has 1 edges, but line 1 claims 2"),
        ("p sp 3 1\na 0 2 5\n", "line 2: the vertex '0' is not from 1 to 3"),
        ("p sp 3 1\na 1 2\n", "line 2"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n", "line 3.*claims 2"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 0\n", "line 2.*square"),
        ("%%MatrixMarket matrix array real general\n1 1\n1\n", "line 1: only coordinate"),
        (CLEAN.encode("utf-16"), "not UTF-8.*UTF-16"),
        (b"1,2\n\xe9,3\n", "line 2 is not UTF-8"),
        (b"\xef\xbb\xbf1,2\n\xe9,3\n", "line 2 is not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "edges: "),
        ("", "no edges"),
        ("\v\t", "no edges"),
        (pd.DataFrame({"u": [1, 2], "v": [2, 3], "cost": [1, None]}).to_parquet(), "row 1 has no 'cost'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_is_bad_or_unclear_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@on_hardware
def test_new_york(place, real_data):
    graph = ww.Graph.read(real_data.path("graphs/USA-road-d.NY.gr.gz"), device=place.device)
    assert (len(graph), graph.vertices[0], graph.distances(1).sum()) == (264_346, 1, 186_686_642_878)


@on_hardware
@pytest.mark.parametrize(
    ("edges", "answers"), [("dir-input.e", "dir-output"), ("example-directed.e", "example-directed-SSSP")]
)
def test_ldbc(place, real_data, edges, answers):
    graph = ww.Graph.read(real_data.path(f"graphs/ldbc/{edges}"), device=place.device)
    expected = dict(np.loadtxt(real_data.path(f"graphs/ldbc/{answers}")).tolist())
    np.testing.assert_allclose(
        graph.distances(1), [expected.pop(vertex) for vertex in graph.vertices.tolist()], rtol=1e-14
    )
    assert set(expected.values()) <= {inf}


@on_hardware
def test_every_public_format(place, real_data):
    paths = [path for path in sorted(real_data.path("graphs/formats").iterdir()) if not path.name.startswith("LICENSE")]
    for path in paths:
        if path.suffix == ".mtx":
            entries = io.mmread(path)
            tails, heads, weights = entries.row + 1, entries.col + 1, entries.data
        elif "osmnx" in path.name:
            frame = pd.read_csv(path, float_precision="round_trip")
            tails, heads, weights = frame.u, frame.v, frame.length.to_numpy()
        else:
            table = np.loadtxt(path, comments=["#", "c", "p"], usecols=(1, 2, 3) if path.suffix == ".gr" else None).T
            tails, heads, weights = (
                table[0].astype(int),
                table[1].astype(int),
                table[2] if len(table) > 2 else 1 + 0 * table[0],
            )
        ids, numbers = np.unique([tails, heads], return_inverse=True)
        expected = dijkstra(to_scipy(*numbers.reshape(2, -1), weights), indices=range(3))
        np.testing.assert_array_equal(
            ww.Graph.read(path, device=place.device).distances(ids[:3], ids), expected, path.name
        )
    assert len(paths) >= 12
