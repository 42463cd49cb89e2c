"""The reader follows what a graph file states. An ambiguous file raises an error with the option for each reading."""

import io
import pickle
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy import inf

import warpwood as ww

MATRIX = "%%MatrixMarket matrix coordinate "
TRAFFIC = (
    "<NODES> 3\t\t\t\t\n<OLD HEADER>~\tTail\tHead\tLength (ft)\t;\n\n"
    "~\tinit_node\tterm_node\tlength\t;\n\t1\t2\t40\t;\n\t2\t3\t50\t;\n"
)
MIXED = "Source,Target,Type,Id,Weight\n1,2,Directed,0,3\n2,3,undirected,1,4\n"


@pytest.mark.parametrize(
    ("content", "source", "expected"),
    [
        ("Source,Target,Type,weight\nAsh,Elm,Undirected,3\nElm,Oak,Undirected,4\n", "Oak", [7, 4, 0]),
        ("Source;Target;Type\nAsh;Elm;Undirected\nElm;Oak;Directed\n", "Elm", [1, 0, 1]),
        (MIXED, 3, [inf, 4, 0]),
        (pd.read_csv(io.StringIO(MIXED)).astype({"Type": "category"}).to_parquet(), 3, [inf, 4, 0]),
        ("from,to,type,cost\n1,2,rail,3\n", 2, [inf, 0]),
        ("from,to,remark\n1,2,checked\n", 1, [0, 1]),
        ("# Undirected graph: towns.txt\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", 3, [2, 1, 0]),
        ("# Directed graph\n# (the network is undirected)\n1 2\n", 2, [inf, 0]),
        ("# undirected: false\n1 2\n", 2, [inf, 0]),
        ("c Undirected roads\np sp 2 1\na 1 2 5\n", 2, [5, 0]),
        ("% sym positive\n% 2 3 3\n1 2 4 1082008561\n2 3 5 1082155839\n", 3, [9, 5, 0]),
        ("% bip unweighted\n1 3\n2 3\n", 1, [0, 2, 1]),
        ("1 2 {'weight': 4}\n2 3 {'weight': 5}\n", 1, [0, 4, 9]),
        ("1 2 {}\n2 3 {}\n", 1, [0, 1, 2]),
        ("a,b,{'old': {'weight': 9}, 'note': \"x, 'weight': 8\", 'weight': np.float64(0.5)}\n", "a", [0, 0.5]),
        (MATRIX + "pattern symmetric\n%3 3 2\n2 1\n3 2\n", 1, [0, 1, 2]),
        (MATRIX + "integer general\n% 3 3 2\n2 2 1\n1 2 7\n", 1, [0, 7]),
        (MATRIX + "integer general\n% 3 3 2\n1 2 7\n2 3 1\n", 1, [0, 7, 8]),
        (MATRIX + "unsigned-integer general\n2 2 1\n1 2 7\n", 1, [0, 7]),
        (TRAFFIC, 1, [0, 40, 90]),
        ("u,v,oneway,length\n1,2,False,5\n2,1,False,5\n2,3,True,1\n", 2, [5, 0, 1]),
        ("source,target,length,cost\n1,2,3,\n2,3,4,\n", 1, [0, 3, 7]),
        ("source,target,weight,cost,reverse_cost\n1,2,,3,\n", 1, [0, 3]),
        ("source,target,weight\n1,2,\n2,3,\n", 1, [0, 1, 2]),
        (pd.DataFrame({"u": [1], "v": [2], "cost": [np.nan], "length": [3]}).to_parquet(), 1, [0, 3]),
        ("sep=,\na b,c 1,5\n", "a b", [0, 5]),
        ("Gate 1\tGate 2\t5\n", "Gate 1", [0, 5]),
        ("Node 1,Node 2\n1,2\n", 1, [0, 1]),
        ("1,2,1.125\n2,3,4\n", 1, [0, 1.125, 5.125]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_file_states_is_obeyed(read, content, source, expected):
    assert read(content).distances(source).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message", "source", "answers"),
    [
        (
            "parent,child\nOslo,Voss\nVoss,Bergen\n",
            "line 1: 'parent,child'",
            "Voss",
            [[1, inf, 0], [1, inf, 0, inf, inf]],
        ),
        ("0 0 1 0.25\n1 1 2 0.5\n", "line 1: '0 0 1 0.25'", 1, [[inf, 0], [inf, 0, 0.5]]),
        ("source,target,cost,reverse_cost\n1,2,3,4\n2,3,5,5\n", "'reverse_cost'", 3, [[9, 5, 0], [inf, inf, 0]]),
        ("u,v,length,Length Back\n1,2,3,-1\n2,3,-1,5\n", "'Length Back'", 3, [[inf, 5, 0]]),
        ("% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 2\n", "line 1.*numbered apart", 1, [[0, 1]]),
        ("u,v,length,cost\n1,2,3,4\n", "could each be the weight", 1, [[0, 3], [0, 4]]),
        ("u,v,length,length\n1,2,3,4\n", "could each be the weight", 1, [[0, 3], [0, 4]]),
        (MATRIX + "real symmetric\n3 3 2\n2 1 -4.5\n3 2 2\n", "line 3.*negative", 1, [[0, 1, 2]]),
        ("Roads of 2024\na b 5\nb c 1\n", "line 1.*a header or an edge", "a", [[0, 5, 6], [inf, 0, 5, 6, inf]]),
        ("Roads version 2\n\na b 5\nb c 1\n", "line 1.*a header or an edge", "a", [[0, 5, 6]]),
        ("Table,1\na,b\nb,c\n", "line 1.*a header or an edge", "a", [[0, 1, 2]]),
        ("Report of 2024\n1 2 5\n2 3 1\n", "line 1.*a header or an edge", 1, [[0, 5, 6]]),
        ("3 3\n2 3\n1 3\n1 2\n", "METIS", 1, [[0, 1, 1]]),
        ("Roads of the north\n1 2 5\n", "neither an edge nor a header", 1, [[0, 5]]),
    ],
)
def test_each_option_that_a_refusal_gives_works(read, content, message, source, answers):
    with pytest.raises(ValueError, match=message) as refusal:
        read(content)
    assert "\n" not in str(refusal.value)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)
    readings = list(refusal.value.readings.values())[: len(answers)]
    assert [read(content, **options).distances(source).tolist() for options in readings] == answers


def test_options_settle_what_the_file_leaves_open(read):
    assert read("a:b:2\n", delimiter=":").distances("a", "b") == 2
    assert len(read("from,to\na,b\n", header=False)) == 4
    assert read("Family\nparent,child\na,b\n", header=True).vertices.tolist() == ["a", "b"]
    assert read("# source target\n1 2\n", header=True).vertices.tolist() == [1, 2]
    assert read("0,1\n5,6\n", header=True).vertices.tolist() == [5, 6]
    assert read(TRAFFIC, ("init_node", "term_node", "length")).distances(1).tolist() == [0, 40, 90]
    assert read("1 2 {'time': 4}\n", (0, 1, "time")).distances(1, 2) == 4
    assert read("# Undirected\n1 2\n", directed=True).distances(2, 1) == inf
    assert read(MIXED, directed=True).distances(3, 2) == inf
    assert read(MIXED, ("Source", "Target")).distances(3).tolist() == [inf, 1, 0]
    assert read(MATRIX + "pattern symmetric\n2 2 1\n2 1\n", directed=True).distances(1, 2) == 1


@pytest.mark.parametrize("options", [{"header": 0}, {"delimiter": "::"}, {"delimiter": '"'}, {"columns": "uv"}])
def test_bad_options(read, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        read("1,2\n", **options)


@pytest.mark.parametrize("delimiter", ",;\t| ")
def test_what_is_inside_quotes_is_data(read, delimiter):
    ids = ["a\n\nb", "a\nb", "a\r\nb", "a ", " a", "a", "a\n# b", 'a "b"', f"a{delimiter}{delimiter}b"]
    rows = [delimiter.join(['"' + tail.replace('"', '""') + '"', "c"]) for tail in ids]
    content = f"from{delimiter}to\n" + "\n".join(rows) + "\n"
    assert read(content).vertices.tolist() == sorted([*ids, "c"])
    with pytest.raises(ValueError, match="line 16: 'x'"):
        read(content + "x\n")


def test_a_row_longer_than_a_block(read):
    assert read(f'from,to,note\na,b,"{"x" * 3_000_000}"\nb,c,y\n').distances("a", "c") == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('from,to\n"Big" Joe,x\n', "line 2.*quote"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3.*header once more"),
        ("Source,Target,Type\n1,2,Directed\n2,3,Both\n", "line 3: the type 'Both'"),
        ("u,v,type\na,b,Directed\nb,c,Undirected\n#d,a,Directed\n", "line 4.*comment or an edge"),
        ("1 2 {}\n2 3 {'weight': 1}\n", "line 1: the weight is empty"),
        ("1 2 {'time': 4}\n", "no column is named like a weight"),
        ("1\t2\t1.200\n2\t3\t900\n", "line 1.*decimals or thousands"),
        ("```csv\nfrom,to\n1,2\n```\n", "code fence"),
        ("4 3\n2\n1 3 4\n2\n2\n", "METIS"),
        ("% made by hand\n3 2 1\n2 5\n1 5 3 7\n2 7\n", "METIS"),
        ("digraph roads {\n a -> b\n}\n", "DOT"),
        ('{"nodes": [], "links": []}', "JSON"),
        ("from,to\n1,2\n".encode("utf-16-be"), "UTF-16"),
    ],
)
def test_refusals_name_their_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["GraphML", "GML", "Pajek", "GEXF"])
def test_other_formats_are_named(name, tmp_path):
    getattr(nx, f"write_{name.lower()}")(nx.path_graph("abc"), tmp_path / "graph")
    with pytest.raises(ValueError, match=f"it is {name}, which is not read"):
        ww.Graph.read(tmp_path / "graph")


@pytest.mark.parametrize(("member", "kind"), [("edges.csv", "a zip archive"), ("xl/workbook.xml", "a workbook")])
def test_archives_are_named(member, kind, tmp_path):
    with zipfile.ZipFile(tmp_path / "graph", "w") as archive:
        archive.writestr(member, "1,2\n")
    with pytest.raises(ValueError, match=f"it is {kind}"):
        ww.Graph.read(tmp_path / "graph")


@pytest.mark.parametrize("delimiter", " ,\t")
def test_what_networkx_writes(delimiter, tmp_path):
    g = nx.gnm_random_graph(30, 200, seed=0, directed=True)
    for number, (_, _, attributes) in enumerate(g.edges(data=True)):
        attributes.update(name=f"road {number}, 'old'", weight=np.float64(number / 7))
    nx.write_edgelist(g, tmp_path / "graph", delimiter=delimiter)
    np.testing.assert_array_equal(
        ww.Graph.read(tmp_path / "graph").distances(0), ww.Graph.from_networkx(g).distances(0)
    )


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("1 pp 2\n2 pp 3\n3 pp 4\n", r"columns=\(0, 2\)", {"columns": (0, 2)}),
        ("e 1 2\ne 2 3\ne 3 4\n", r"columns=\(1, 2\)", {"columns": (1, 2)}),
        ("4 3\n1 2\n2 3\n3 4\n", "count the vertices and edges", {"header": True}),
    ],
)
def test_a_marker_or_a_row_of_counts_is_no_edge(read, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options).distances([1, 4]).tolist() == [[0, 1, 2, 3], [*[float("inf")] * 3, 0]]


def test_an_adjacency_list_is_named(read):
    with pytest.raises(ValueError, match="adjacency list"):
        read("1: 2 3\n2: 3 1\n")


@pytest.mark.parametrize("columns", [None, ("u", "v", "length"), (0, 1, 3)])
@pytest.mark.parametrize(
    ("name", "one_way", "two_way"),
    [
        ("directed", "TRUE", "FALSE"),
        ("directed", "1", "0"),
        ("is_directed", "1.0", "0.0"),
        ("undirected", "no", "yes"),
        ("oneway", "True", "False"),
        ("One Way", "yes", ""),
        ("oneway", "t", "NA"),
        ("two_way", "", "Y"),
        ("Type", "Directed", "Undirected"),
        ("direction", "one-way", "both"),
    ],
)
def test_a_direction_column_applies_row_by_row(read, columns, name, one_way, two_way):
    graph = read(f"u,v,{name},length\n1,2,{one_way},3\n2,3,{two_way},4\n", columns)
    assert graph.distances([1, 3]).tolist() == [[0, 3, 7], [inf, 4, 0]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("u,v,oneway,length\n1,2,no,3\n2,3,no,4\n", [7, 4, 0]),
        ("u,v,oneway,length\n1,2,-1,3\n2,3,-1,4\n3,1,-1,1\n", [7, 4, 0]),
        ("u,v,oneway,length\n1,2,no,3\n2,1,no,5\n2,3,no,4\n", [9, 4, 0]),
        ("u,v,oneway,length\n1,2,no,3\n2,1,yes,5\n2,3,no,4\n", [7, 4, 0]),
        ("u,v,directed,length\n1,2,0,3\n2,1,0,5\n2,3,0,4\n", [7, 4, 0]),
        ("u,v,directed,oneway,length\n1,2,,no,3\n2,3,,no,4\n", [7, 4, 0]),
        ("u,v,oneway,length\n1,2,,3\n2,3,,4\n", [inf, inf, 0]),
        ("u,v,directed\n1,2,1\n2,3,0\n", [inf, 1, 0]),
        (pd.DataFrame({"u": [1, 2], "v": [2, 3], "directed": [True, False]}).to_parquet(), [inf, 1, 0]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ways_back(read, content, expected):
    assert read(content).distances(3).tolist() == expected


def test_streets_that_are_listed_both_ways_keep_their_rows(read):
    graph = read("u,v,oneway,length\n1,2,False,5\n2,1,False,5\n2,3,True,1\n")
    assert graph.with_weights([1, 2, 3]).distances(2).tolist() == [2, 0, 3]


def test_an_unknown_direction_is_an_error_unless_directed_is_given(read):
    content = "u,v,oneway,length\n1,2,F,3\n2,3,B,4\n"
    with pytest.raises(ValueError, match="line 3: the oneway 'B' is neither true nor false"):
        read(content, ("u", "v", "length"))
    assert read(content, directed=False).distances(3, 1) == 7


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "table",
    [
        "~\tinit_node\tterm_node\tlength\ttype\t;\n\t1\t2\t40\t1;\n\t2\t3\t50\t1;\n",
        "~ \tInit node \tTerm node \tLength \t;\n\t1\t2\t40\t;\t\n~\t1\t3\t5\t;\n\t2\t3\t50\t;\n",
        "~ Three towns\n~ tail head length ;\n  1  2  40 ;\n  2  3  50 ;\n",
        "1 2 40;\n2 3 50;\n",
    ],
)
def test_a_tntp_table_starts_after_its_metadata(read, table, line_end):
    content = "<NUMBER OF NODES>\t\t3\t\t\n<FIRST THRU NODE> 1\n<END OF METADATA>\t\t\n\n" + table
    assert read(content.replace("\n", line_end)).distances(1).tolist() == [0, 40, 90]
    with pytest.raises(ValueError, match=f"line {content.count(chr(10)) + 1}: 'x'"):
        read(content + "x\n")


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("header", ["", "source,target,weight\n"])
@pytest.mark.parametrize("token", ["##ing", "#tag", "%20", "//host"])
def test_a_vertex_may_start_with_a_comment_mark(read, token, header, delimiter):
    rows = f"{header}{token},the,3\nplay,{token},1\nthe,play,1\n".replace(",", delimiter)
    graph = read(f"# Pairs of tokens in a corpus\n{rows}# The end\n")
    assert (len(graph), graph.between("play", "the")) == (3, 4)


@pytest.mark.parametrize(
    "content",
    [
        "name,from,to,length\nMain,1,2,5\n# 7 Road,2,3,4\n",
        "name\tfrom\tto\tlength\nMain\t1\t2\t5\n% grade\t2\t3\t4\n",
        "name,from,to\nMain,A,B\n# A,B,C\n",
        "from,to\na,b\n##c,d\n",
        "from,to\na,b\n# c,d\n",
        "a,b,1\nb,c,1\n// d,c,2\n",
        "from to weight\na b 1\n# a 3\n",
        "a #\nb c\n# b\n",
    ],
)
def test_a_row_that_fits_the_table_is_never_dropped_as_a_comment(read, content):
    with pytest.raises(ValueError, match=r"line 3: .* could be a comment or an edge"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "# Roads, north\nOslo,Voss\n",
        "#Roads,north\nfrom,to\nOslo,Voss\n",
        "from,to,length\n# north,,\nOslo,Voss,1\n# checked, and found, right\n",
        "from,to,length\nOslo,Voss,1\n# Voss,Oslo,1\n",
        '"Oslo";"Voss";"1"\n# "Voss";"Oslo";"1"\n',
        "# Oslo\nOslo Voss\n# Voss\n",
        "Oslo Voss 1\n# part 2\n# Voss Oslo 1\n",
    ],
)
def test_prose_is_a_comment_even_with_as_many_fields_as_a_row(read, content):
    assert read(content).vertices.tolist() == ["Oslo", "Voss"]


def test_every_vertex_may_be_a_hashtag(read):
    assert read("source,target\n#a,#b\n#b,#c\n").distances("#a").tolist() == [0, 1, 2]
