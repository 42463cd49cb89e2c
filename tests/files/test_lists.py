"""Lists of words and of ids, as the commands read them."""

import re
import shlex

import pandas as pd
import pytest

from warpwood.cli.lists.words import read_word_list
from warpwood.files.tables.options import TableOptions

COUNTS = pd.DataFrame({"word": ["tea", "ten", "team"], "count": [5, 90, 7]})
WEIGHTED = ["new york", 'a "b", c'], [8400, 3.5]


@pytest.fixture
def best(command, write):
    return lambda content, *options: [key for _, key in command("complete", write(content), "te", "-k", "2", *options)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('word,count\nnew york,8400\n"a ""b"", c",3.5\n', WEIGHTED),
        ('Word;Frequency\r\nnew york;8400\r\n"a ""b"", c";3,5\r\n', WEIGHTED),
        ('"word"\t"n"\n"new york"\t"8400"\n"a ""b"", c"\t"3.5"\n', WEIGHTED),
        ('"new york"\t8400\n"a ""b"", c"\t3.5\n', WEIGHTED),
        ('new york\t8400\n"a ""b"", c"\t3.5\n', WEIGHTED),
        ('city\tCensus 2020\nnew york\t8400\na "b", c\t3.5\n', WEIGHTED),
        ('new york\t8400\t\na "b", c\t\t3.5\n', WEIGHTED),
        ('word\tcount\n new york \t8400\na "b", c\t3.5\n', WEIGHTED),
        ("token\tcount\n the\t2\nthe\t3\n", ([" the", "the"], [2, 3])),
        ('word\tcount\n"The\t2\nsaid"\t3\n', (['"The', 'said"'], [2, 3])),
        ('word\tcount\n"a\nb"\t2\nc\t3\n', (["a\nb", "c"], [2, 3])),
        ('word\tcount\n"a\tb"\t2\nc\t3\n', (["a\tb", "c"], [2, 3])),
        ('"one"\t2\ntwo\t\n three \n', (['"one"', "two", " three "], [2, 1, 1])),
        ("tea\t\nten\t5\nteam\t6\n", (["tea", "ten", "team"], [1, 5, 6])),
        ("word\t5\n#tag\t6\n", (["word", "#tag"], [5, 6])),
        ("name,country\nOslo,NO\nVoss,NO\n", (["Oslo", "Voss"], None)),
        (",word\n0,tea\n1,ten\n", (["tea", "ten"], None)),
    ],
)
def test_keys_and_weights(content, expected, write):
    keys, weights = read_word_list(write(content), TableOptions(), as_lines=False)
    assert (keys.to_pylist(), None if weights is None else weights.tolist()) == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["word", "tea", "ten"],
        ["one,count", "two,three"],
        ["Smith, John", "Name, No", "Doe, Jane"],
        ["name, rank and number", "tea", "ten"],
        ["word play", "ice cream", "hot dog"],
        ["route 66"],
        ["tea", "terminal 1", "terminal 2"],
        ["1", "2.5", "3 "],
        ['"tea"', '"ten"', "# more"],
    ],
    ids=str,
)
def test_plain_lines_are_taken_as_typed(lines, write):
    keys, weights = read_word_list(write("\n".join(lines)), TableOptions(), as_lines=False)
    assert (keys.to_pylist(), weights) == (lines, None)


@pytest.mark.parametrize(
    "content",
    [
        ",word,count\n0,tea,5\n1,ten,90\n2,team,7\n",
        "name,population,country\ntea,5,NO\nten,90,SE\nteam,7,FI\n",
        "word,count\ntea,\nten,90\nteam,7\n",
        "count\tword\n5\ttea\n90\tten\n7\tteam\n",
        "word\tcount\tnote\ntea\t5\tx\nten\t90\ty\nteam\t7\t\n",
        "Words,,\n,,\nRank, Word, Freq\n1, tea, 5\n2, ten, 90\n3, team, 7\n",
        "word,score,count\ntea,,5\nten,,90\nteam,,7\n",
        "word\trank\ntea\t9000\nten\t1\nteam\t2\n",
        "Frequency Rank,Word\n9000,tea\n1,ten\n2,team\n",
        "word\tid\nten\t1\nteam\t2\ntea\t3\n",
        "token\ttoken_index\nten\t0\nteam\t1\ntea\t2\n",
        "word count\ntea 5\nten 90\nteam 7\n",
        "sep=;\ntea;5\nten;90\nteam;7,5\n",
        COUNTS.to_parquet(),
        COUNTS.set_index("word").rename_axis(None).to_parquet(),
        COUNTS.assign(count=[None, 90, 7], tags=[[1], [], [2]]).astype({"word": "category"}).to_parquet(),
    ],
    ids=lambda content: content if isinstance(content, str) else "Parquet",
)
def test_tables_that_state_their_columns(best, content):
    assert best(content) == ["ten", "team"]


@pytest.mark.parametrize(
    "content",
    [
        "tea 5\nten 90\nteam 7\n",
        "tea,5\nten,90\nteam,7\n",
        '"tea";"5"\n"ten";"90"\n"team";"7"\n',
        "      5 tea\n     90 ten\n      7 team\n",
        "tea 5 noun\nten 90 numeral\nteam 7 noun\n",
        "tea|5\nten|90\nteam|7\n",
        "town,people\ntea,5\nten,90\nteam,7\n",
        "5\ttea\n90\tten\n7\tteam\n",
        "name\tyear\ntea\t5\nten\t90\nteam\t7\n",
        "name\tPageRank\ntea\t0.05\nten\t0.9\nteam\t0.07\n",
        "name,year\ntea,5\nten,90\nteam,7\n",
        'word,"count, all",count\ntea,5,1\nten,90,1\nteam,7,1\n',
        "word,count,score\ntea,5,1\nten,90,1\nteam,7,1\n",
        "tea 5\nten 90\nteam 7\nstray\n" + "other 1\n" * 30,
    ],
)
def test_the_first_advice_of_a_refusal_reads_the_weights(best, content):
    with pytest.raises(ValueError, match="pass --") as refusal:
        best(content)
    advice = re.search(r"pass ((?:'.'|[^;\n])*)", str(refusal.value))[1]
    assert best(content, *shlex.split(advice.replace(" and ", " "))) == ["ten", "team"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("tea cup 5\nten cups 90\ntea pot 7\n", "--delimiter ' '", ["ten cups", "tea pot"]),
        ("tea, hot,5\nten,90\nteam\n", "--delimiter ,", ["ten", "tea, hot"]),
        ('"tea, hot",50\nten,9\n', "--delimiter ,", ["tea, hot", "ten"]),
        ("te\ta\t5\nten\t9\n", r"--delimiter '\t'", ["ten", "te\ta"]),
        ("terminal 1\nterminal 2\n", "--lines", ["terminal 1", "terminal 2"]),
        ("term\ttext\ntea\t1\n", "--lines --header", ["tea\t1"]),
        ("name,population,country\ntea,5,NO\nten,90,SE\n", "--columns name,population", ["ten", "tea"]),
        ("term,count\ntea,5\nten,90\n", "--columns term", ["tea", "ten"]),
        ('term\n"tea, hot"\nten cups\n', "--header", ["tea, hot", "ten cups"]),
        ("term name\ntea cup\nten cups\n", "--header", ["tea cup", "ten cups"]),
        ("term\ntea cup\nten cups\n", "--columns term", ["tea cup", "ten cups"]),
        ("tense,kind\ntea,x\nten,y\n", "--columns 0 --header", ["tea", "ten"]),
        ("term,kind\ntea,x\n", "--columns 0 --no-header", ["term", "tea"]),
    ],
)
def test_options(best, content, options, expected):
    assert best(content, *shlex.split(options)) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("word\tcount\ntea\t1.200\nteam\t35.000\nten\t900\n", "", "line 2: the point in the weight '1.200'"),
        ("tea\t1,200\nten\t900\n", "", "line 1: the comma"),
        ("tea 5\nten 90\n", "", "line 1: 'tea 5'.* pass --delimiter ' '.* pass --lines"),
        ("city,country\nOslo,NO\nVoss,NO\n", "", "line 1: 'city,country'.* pass --columns 0.* pass --lines"),
        ("city,country\nOslo,NO\nVoss,NO\n", "--columns 0", "line 1.* pass --header.* pass --no-header"),
        ("tea\t1\t5\nten\t2\t9\n", "", "line 1.*pass --columns KEY,WEIGHT"),
        ("new york\tabout 8400\nnewark\t311\n", "", "line 1: the weight 'about 8400' is not a number"),
        ("new york\tcity\t8400\nnewark\t311\n", "", "line 1.* does not have 2 fields"),
        ("word\tcount\ntea\t5\nten\t9\nTotal\t14\n", "", "line 4: 'Total' adds up"),
        ("Terms\ntea\t5\nten\t9\n", "", "line 1.*if it is a title, remove it.*pass --no-header"),
        ("# Exported: today\n# By: Ann\ntea\t5\nten\t9\n", "", "line 1.*if it is a title, remove it"),
        ("word,count\n,5\n", "", "line 2: the key is empty"),
        ("word,count\ntea,5\n", "--columns term", "no column is 'term': the columns are 'word', 'count'"),
        ("tea,5\n", "--delimiter ;", "no line has the delimiter"),
        ("tea\n", "--lines --columns 0", "do not apply"),
    ],
)
def test_refusals(best, content, options, message):
    with pytest.raises(ValueError, match=message):
        best(content, *shlex.split(options))


def test_scan_takes_the_same_lists(command, write):
    assert command("scan", write("Oslo 5\nVoss 7\n"), "-", "--count", "--delimiter", " ", stdin="Oslo to Voss") == [
        ["-", 2]
    ]


@pytest.mark.parametrize(
    "ids",
    [
        "id,name\n1,Depot\n",
        "Name;Node ID\nDepot;1\n",
        "Depots\n\nNode ID\n1\n",
        "sep=,\nid,\n1,\n",
        ",id\n0,1\n",
        "id,name\n1,Depot\n# 2,Closed\n",
        "id name\n1 Depot\n",
        pd.DataFrame({"depot": [1.0]}).to_parquet(),
        pd.DataFrame({"name": ["Depot"], "id": [1]}).to_parquet(),
    ],
    ids=lambda content: content if isinstance(content, str) else "Parquet",
)
def test_tables_of_ids(command, write, ids):
    assert command("paths", write("1 2 4\n"), "--from", write(ids, "ids"), "--to", "2") == [[1, 2, 4]]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [("id,name\n7,Oslo\n", ["Oslo"]), ("name\na, b\n", ["name", "a, b"]), ('# two\nname\n"a, b"\n', ["name", "a, b"])],
)
def test_ids_that_are_text(command, write, ids, expected):
    graph = write('from,to\nOslo,name\nname,"a, b"\n')
    assert [row[0] for row in command("paths", graph, "--from", write(ids, "ids"), "--to", "Oslo")] == expected


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ("source,target\n1,2\n", "could each be the list"),
        ("1,Depot\n", "line 1: '1,Depot' is not a vertex; a list has"),
        ("id\n1\n2\n9\n1\n", "line 4: '9' is not a vertex"),
        ("name,id\nDepot,1\n# 7 Road,2\n", "line 3.*a comment or a row"),
        ("1\nid\n2\n", "line 2: 'id' is not a vertex"),
    ],
)
def test_bad_lists_of_ids(command, write, ids, message):
    with pytest.raises(ValueError, match=message):
        command("paths", write("1 2 4\n"), "--from", write(ids, "ids"), "--to", "2")


@pytest.mark.parametrize(
    "form", ["{}:{}", "{}: {}", "{}={}", "{}/{}", "{} ({})", "{} {}%", "{}\u3000{}", '{{"word": "{}", "n": {}}}']
)
def test_a_count_in_any_dress_is_never_taken_for_part_of_the_key(best, form):
    content = "\n".join(form.format(*row) for row in COUNTS.itertuples(index=False))
    with pytest.raises(ValueError, match="--lines"):
        best(content)
    assert len(best(content, "--lines")) == (0 if "word" in form else 2)
    if ":" in form[:3]:
        assert best(content, "--delimiter", ":") == ["ten", "team"]
