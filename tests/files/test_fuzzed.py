"""Files that a fuzzer found misread or wrongly refused, and seeded round trips of the same kind."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warpwood.cli.lists.words import read_word_list
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.rows import Dialect, read_table
from warpwood.files.tables.text import Text
from warpwood.graphs.formats import read_edges

FIELDS = ["a", "1", "", " b", "é\xa0", "#c", '"d"', '" e"', '"f,g h"', '""', '"i""j"', 'k"l', '"m"n', '"o\np"']
AWKWARD = 'ab1 ,;|\t\r\n"#\xa0\ufeff'


@pytest.mark.parametrize(
    "content",
    [
        "Report of 2024\n\nsource target weight\na b 5\nb c 1\n",
        "Report of 2024\n\na\tb\t5\nb\tc\t1\n",
        "Year\t2020\nsource\ttarget\na\tb\nb\tc\n",
    ],
)
def test_a_title_with_a_year_is_no_edge(read, content):
    assert read(content).vertices.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("content", ["Year 2020\n1 10\n25 25\n", "Report of 2024\n1 1 5\n2 2 90\n"])
def test_the_only_text_among_integer_ids_may_be_a_heading(read, content):
    with pytest.raises(ValueError, match=r"line 1: .* could be a header or an edge"):
        read(content)


def test_a_row_with_a_number_is_no_header(read):
    assert read("x\t1\n2\ty\n007\tx\n").distances("x", "1") == 1


def test_a_quoted_tab_in_the_last_field_between_spaces(read):
    assert read('from to\na  "\tb"\n').vertices.tolist() == ["\tb", "a"]


def test_keys_may_be_numbers(write):
    keys, weights = read_word_list(write("zip\tpeople\n007\t12\n3\t5\n"), TableOptions(), as_lines=False)
    assert (keys.to_pylist(), weights.tolist()) == (["007", "3"], [12, 5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("zip\tpopulation\tnote\n10\t5\tok\n", "several columns could be the key"),
        ("Report\ntown; people\na; 12\nb; 5\n", "line 3.*has a number"),
        ("a;12;\nb;5;\n", "line 1.*has a number"),
        ("tea\t5\nword\tcount\nten\t9\n", "line 1.*a title or a row"),
    ],
)
def test_word_lists_that_were_misread(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_word_list(write(content), TableOptions(), as_lines=False)


@given(
    st.lists(st.tuples(*[st.text(AWKWARD, max_size=4).map("{}x".format)] * 2), min_size=1), st.sampled_from(",;|\t ")
)
def test_any_quoted_ids_come_back(write, edges, delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows([("from", "to"), *edges])
    found = read_edges(write(out.getvalue()), None, None, None, None)
    assert list(zip(found.tails.to_pylist(), found.heads.to_pylist(), strict=True)) == edges


@given(st.text(AWKWARD, max_size=30))
def test_any_text_is_read_or_refused_in_one_line(write, content):
    path = write(content)
    for read in (lambda: read_edges(path, None, None, None, None), lambda: read_word_list(path, TableOptions(), False)):
        try:
            outcome = repr(type(read()))
        except ValueError as refusal:
            outcome = str(refusal)
        assert "\n" not in outcome
        assert "CSV parse error" not in outcome


@given(
    st.lists(st.lists(st.sampled_from(FIELDS), min_size=2, max_size=2), min_size=1, max_size=4),
    st.sampled_from(",\t "),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "Title\n\n", "# comment\n"]),
    st.booleans(),
)
def test_pyarrow_and_the_general_splitter_agree(table, delimiter, line_end, top, quoted):
    def outcome(content):
        try:
            found, _ = read_table(Text(content.replace("\n", line_end)), dialect, 2, skip=int(top.startswith("T")))
        except ValueError as error:
            return str(error).partition(":")[0]
        return [(found.column(at).tolist(), found.column(at).numbers.tolist()) for at in range(2)]

    dialect = Dialect(delimiter, quoted, comment=r"[ \t]*#")
    content = top + "".join(delimiter.join(row) + "\n" for row in table)
    assert outcome(content) == outcome(content + "\n# A last comment keeps the table from pyarrow.csv\n")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("row", ["1,2,0.5", "New York,Åre,3", '"a, b","c",3'])
def test_a_clean_file_goes_straight_to_pyarrow(read, monkeypatch, row, line_end):
    monkeypatch.setattr("warpwood.files.tables.rows.split_rows", None)
    assert len(read(line_end.join(["\ufeffRoads", "", "source,target,weight", *[row] * 300, ""]))) == 2


@pytest.mark.parametrize(
    ("row", "expected"), [("007,2,1", ["007", "1", "2"]), ("0x10,2,1", ["0x10", "1", "2"]), (" 3 ,2,1.5", [1, 2, 3])]
)
def test_an_odd_row_far_below_the_top_is_noticed(read, row, expected):
    assert read("u,v,cost\n" + "1,2,3\n" * 1000 + row).vertices.tolist() == expected


@pytest.mark.parametrize("row", ['"Big" Joe,2,1', "1,2,nan", "1,2,0x10", "1,2,", "1,NA,3", "1,2"])
def test_a_bad_row_far_below_the_top_is_named_by_its_line(read, row):
    with pytest.raises(ValueError, match="line 1003: "):
        read("\nu,v,cost\n" + "1,2,3\n" * 1000 + row)
