import gzip
import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from workloads.errors import InputError

NAN = float("nan")
VALUES = [[1.5, 20], [-0.25, 3], [1234.5, 7]]
FORMAT_VARIANTS = {
    "clean": "x,y\n1.5,20\n-0.25,3\n1234.5,7\n",
    "no header or last newline": "1.5,20\n-0.25,3\n1234.5,7",
    "German Excel": "\ufeffx;y\r\n1,5;20\r\n-0,25;3\r\n1.234,5;7\r\n",
    "French Excel": "sep=;\nx;y\n1,5;20\n\u22120,25;3\n1\u202f234,5;7\n",
    "old Mac, tabs": "x\ty\r1.5\t20\r-0.25\t3\r1234.5\t7\r",
    "quoted thousands": '"x","y"\n"1.5","20"\n"-0.25","3"\n"1,234.5","7"\n',
    "quoted decimal commas": 'x,y\n"1,5",20\n"-0,25",3\n"1234,5",7\n',
    "padded": 'x , y\n 1.5 , "20"\n-.25, +3\n1.2345E3,7 \n',
    "titles and empty rows": "Plot 7,,\n\nby Ann,,\nx,y,\n,,\n1.5,20,\n  \n-0.25,3,\n\n1234.5,7,\n,,\n",
    "remarks": "Plot,7\nx,y,,\n1.5,20,,\n-0.25,3,,\n1234.5,7,,\n",
    "title alone": "Plot 7;\n1,5;20\n-0,25;3\n1234,5;7\n",
    "trailing cells on some rows": "x,y\n1.5,20,,\n-0.25,3\n1234.5,7,\n",
    "starts at B2": ",,\n,x,y\n,1.5,20\n,-0.25,3\n,1234.5,7\n",
    "header over two lines": '"x\n(mm)",y\n1.5,20\n-0.25,3\n1234.5,7\n',
    "pandas index": ",x,y\n9,1.5,20\n4,-0.25,3\n6,1234.5,7\n",
    "pandas twice": ",Unnamed: 0,x,y\n0,0,1.5,20\n1,1,-0.25,3\n2,2,1234.5,7\n",
    "pandas without names": ",0,1\n0,1.5,20\n1,-0.25,3\n2,1234.5,7\n",
    "R": '"x" "y"\n"1" 1.5 20\n"2" -0.25 3\n"3" 1234.5 7\n',
    "NumPy": "# made today\n# x y\n1.5e+00 2.0e+01\n-2.5e-01 3.0e+00\n1.2345e+03 7.0e+00\n",
    "aligned": "    1.5   20\n  -0.25    3\n 1234.5    7 \n",
}


@pytest.mark.parametrize("text", FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_format_variants_give_the_same_values(read_table, text):
    assert read_table(text).values == VALUES


# The content, the error message, an option that the message names, and the values with that option.
AMBIGUOUS_CASES = [
    ("x;y\n1,234;5\n", r"line 2, column 1 \('x'\): '1,234' may", "decimal=comma", [[1.234, 5]]),
    ("x;y\n1,234;5\n", "'1,234' may", "decimal=point", [[1234, 5]]),
    ("x;y\n5;1.234\n", "column 2 .* '1.234' may", "decimal=comma", [[5, 1234]]),
    ("x;y\n0,5;1.234\n", "'1.234' may", "decimal=comma", [[0.5, 1234]]),
    ('x,y\n0.5,"1,234"\n', "'1,234' may", "decimal=point", [[0.5, 1234]]),
    ("0,1,2\n7,5,6\n", "Line 1 may be a header", "header=yes", [[7, 5, 6]]),
    ("0,1,2\n7,5,6\n", "Line 1 may be a header", "header=no", [[0, 1, 2], [7, 5, 6]]),
    ("400,410\n1,2\n3,4\n2,5\n", "wavelengths", "header=yes", [[1, 2], [3, 4], [2, 5]]),
    ("1,2,3,4,5,6\n3,1,4,1,5,9\n", "monotonic", "header=yes", [[3, 1, 4, 1, 5, 9]]),
    ("4,5,kind\n7,3,a\n2,6,a\n", "monotonic", "header=yes,drop=3", [[7, 3], [2, 6]]),
    ("Name,5,4\na,7,3\n", "such as 'Name'", "header=yes,drop=name", [[7, 3]]),
    ("\nx,400\n7,5\n", "Line 2 .* numbers and text", "header=yes", [[7, 5]]),
    ("x\n1,5\n2,5\n", "title over two columns", "decimal=comma", [[1.5], [2.5]]),
    ("x,kind\n7,oak\n", r"line 2, column 2 \('kind'\): 'oak' is not a number", "label=kind", [[7]]),
    ("7,oak\n8,elm\n", "line 1, column 2: 'oak'", "drop=2", [[7], [8]]),
    ("SampleID,x\n81,7\n", "identifies rows", "drop=SampleID", [[7]]),
    ("id,x\n81,7\n", "identifies rows", "keep=id", [[81, 7]]),
    ("".join(f"{row},0\n" for row in range(10)), "identifies rows", "drop=1", [[0]] * 10),
    ("x,y\n0.5,9007199254740993\n", "line 2, column 2 .* rounded", "drop=y", [[0.5]]),
    (b"\xb5m,y\n7,5\n", "not utf-8", "encoding=cp1252", [[7, 5]]),
    ("x\ty\n7\t5\n".encode("utf-16"), "not utf-8", "encoding=utf-16", [[7, 5]]),
]


@pytest.mark.parametrize(("text", "message", "option", "values"), AMBIGUOUS_CASES)
def test_ambiguous_input_names_the_option_that_resolves_it(read_table, text, message, option, values):
    with pytest.raises(InputError, match=message) as error:
        read_table(text)
    assert option.split(",")[0] in str(error.value)
    assert read_table(text, option).values == values


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", "", "no rows"),
        ("x,y\n\n", "", "no rows"),
        ("x,y\n1,2\n3,4\n5", "", "Line 4 has 1 comma-separated cells"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "", "Line 3 has 3"),
        ("x,y\n1,5,2,5\n", "", "header on line 1 has 2 names"),
        ("1,2,oops\n4,3,6\n7,8,2\n", "", "Line 1 may be a header"),
        ("oops,2,,,\n4,3,6,1,1\n7,8,2,1,1\n", "", "Line 1 may be a header"),
        ("x,y\nmm,kg\n1,2\n3,4\n", "", "line 2, column 1 .* start=LINE"),
        ("x;y\n0,5;1\n0.5;2\n", "", "line 3, column 1 .* decimal mark, which is ','"),
        ("x,y\n1,0x10\n", "", "'0x10' is not a number"),
        ("x\n1e3:2\n1e3:2\n", "", "'1e3:2' is not a number"),
        ("a:1:2\nb:3:4\nc:5:6\n", "", "is not a number"),
        ("x,y\n1,12%\n", "", "'12%' is not a number"),
        ("x,y\n1,99999999999999999999\n", "", "rounded"),
        ('x,y\n1,"a\n2,b\n', "drop=y", "Line 2 has a stray quote"),
        ('T\n\nx,y\n1,"a\nb"\n\n?!,c\n2,d\n3,e\n', "drop=y", r"line 7, column 1 \('x'\): '\?!'"),
        ("x,y\n1,2\n3,2.5\n", "label=y", "line 3, column 2 .* '2.5' is not a valid label"),
        ("x,y\n1,\n", "label=y", "no labels"),
        ("x,y\n1,2\n", "label=z", "matches no column.*'x', 'y'"),
        ("x,y\n1,2\n", "label=0", "number from 1 to 2"),
        ("x,y\n1,2\n", "label=1-2", "takes one column"),
        ("x,y\n1,2\n", "label=y,drop=2", "More than one"),
        ("x,y\n1,2\n", "drop=x+y", "No column is left"),
        ("x,x,y\n1,2,3\n", "label=x", "label=#1, label=#2"),
        ("0,1,2\n7,5,6\n", "header=yes,label=2", "label=#2, label=#3"),
        ("x,y\n1,2\n", "header=0", "line number from 1"),
        ("x,y\n1,2\n", "header=9", "header=9 must"),
        ("x,y\n1,2\n", "start=9", "no rows of data from line 9"),
        ("x,y\n1,2\n", "missing=-9", "--nodata -9"),
        ("x\n1;2\n", "delimiter=tab", "'1;2' is not a number"),
        ("x,y\n1,2\n", "decimal=dot", "point, comma"),
        ("x,y\n1,2\n", "encoding=klingon", "no text encoding"),
    ],
)
def test_invalid_table_or_option_is_rejected(read_table, text, options, message):
    with pytest.raises(InputError, match=message):
        read_table(text, options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x,class,y\n1,7,2\n3,0,4\n", "label=Class"),
        ("x,class,y\n1,7.0,2\n3,0.0,4\n", "label=2"),
        ("1,2,7,,\n3,4,0,,\n", "label=last"),
        (",c,x,y\n0,7,1,2\n1,0,3,4\n", "label=first"),
        ("0,1,2\n1,2,7\n3,4,0\n", "header=yes,label=#3"),
        ("x,y,c\nmm,kg,\n1,2,7\n3,4,0\n", "start=3,label=c"),
        ("a,b,d\nx,y,c\n1,2,7\n3,4,0\n", "header=2,label=c"),
        ("a,b,x,y,d,c\nu,u,1,2,u,7\nv,v,3,4,v,0\n", "drop=1-2+d,label=c"),
    ],
)
def test_options_select_lines_and_columns(read_table, text, options):
    table = read_table(text, options)
    assert (table.values, table.labels, table.dtype) == ([[1, 2], [3, 4]], [7, 0], "int64")


def test_class_names_are_numbered_in_natural_order_and_layout_is_noted(read_table):
    table = read_table("Plot 7;;\n;x;kind\n0;0,5;c10\n;;\n1;2;c9\n2;3;NA\n3;4;None\n", "label=kind")
    np.testing.assert_equal(table.labels, [3, 2, NAN, 1])
    assert table.lazy_array.notes == (
        "Line 1 is skipped: 'Plot 7;;'.",
        "The data starts on line 3, under the header on line 2, and is semicolon-separated.",
        "The labels: column 3 ('kind').",
        "Left out as an index: column 1.",
        "Empty rows skipped: 1.",
        "The 3 class names are numbered in natural order: 1 is 'None', 2 is 'c9', 3 is 'c10'.",
        "Commas in numbers are read as decimal marks.",
    )


@pytest.mark.parametrize(
    "text",
    ["2\n1\n2\n", "class\n2\n1\n2\n", "B 1\nA 1\nB 1\n", "kind\noak\nelm\noak\n", ",k\n0,b\n1,a\n2,b\n"],
)
def test_single_column_gives_class_numbers(read_table, text):
    assert read_table(text).values == [[2], [1], [2]]


@pytest.mark.parametrize("spec", ["one.csv", "two.csv:label=kind,drop=file"])
def test_table_can_be_the_labels_file(prepare_dataset, tmp_path, spec):
    np.save(tmp_path / "rows.npy", np.eye(3))
    (tmp_path / "one.csv").write_text("kind\noak\nelm\noak\n")
    (tmp_path / "two.csv").write_text("file,kind\na.png,oak\nb.png,elm\nc.png,oak\n")
    assert prepare_dataset("rows.npy", labels=spec).labels().tolist() == [2, 1, 2]


def test_similar_class_names_are_noted(read_table):
    table = read_table("x,k\n1,\u00e9\n1,e\u0301\n1,Oak\n1,oak.\n", "label=k")
    assert table.labels == [2, 2, 1, 3]
    assert "separate classes: 'Oak', 'oak.'." in table.notes


def test_totals_row_and_counter_column_are_noted(read_table):
    assert "Line 4 is read as data, but looks like" in read_table(",x,y\na,1,2\nb,3,4\nTotal,4,6\n").notes
    notes = read_table("day,x\n" + "".join(f"{row},7\n" for row in range(10))).notes
    assert "drop=first" in notes


def test_missing_values_on_the_first_line_are_nan(read_table):
    table = read_table("1,,NA\n#N/A,True,5\n-,False,6\n2,1,7\n3,1,7\n", "missing=-")
    np.testing.assert_equal(table.values, [[1, NAN, NAN], [NAN, 1, 5], [NAN, 0, 6], [2, 1, 7], [3, 1, 7]])


def test_integers_stay_exact(read_table):
    assert read_table(f"x,y\n{2**63 - 1},{-(2**63)}\n+128,-129\n").values == [
        [2**63 - 1, -(2**63)],
        [128, -129],
    ]
    assert read_table("x\n128\n-1\n").values == [[128], [-1]]


def test_later_blocks_may_change_the_type_and_set_the_decimal_mark(read_table, small_blocks):
    table = read_table("x;y\n" + "7;5\n" * 120 + "0,5;\n")
    np.testing.assert_equal(table.values, [[7, 5]] * 120 + [[0.5, NAN]])
    assert table.lazy_array.read((slice(40, 110), slice(1, 2))).tolist() == [[5]] * 70


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("7;5;", "7;x;", "line 123, column 2"),
        ("7;5;", "7;5;9", "line 123, column 3: .* keep=3"),
        ("0,5;5;", "0.5;5;", "line 123, column 1 .* decimal mark"),
        ("9007199254740993;5;", "7;;", "line 2, column 1 .* rounded"),
    ],
)
def test_error_in_a_later_block_leaves_no_cache(read_table, small_blocks, tmp_path, first, last, message):
    with pytest.raises(InputError, match=message):
        read_table(f"x;y;\n{first}\n" + "7;5;\n\n" * 60 + last)
    assert not list(tmp_path.rglob("*.npy"))


@pytest.mark.parametrize("seed", range(12))
def test_pandas_output_round_trips_exactly(read_table, small_blocks, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(14, 3)) * 10.0 ** rng.integers(-20, 15, (14, 3))
    values[rng.random(values.shape) < 0.1] = NAN
    frame = pd.DataFrame(values, columns=list("xyz"))
    frame["note"] = rng.choice(["a;b", 'say "c"', "d,\ne"], 14)
    frame["class"] = rng.integers(0, 5, 14)
    text = frame.to_csv(
        sep=",;\t|"[seed % 4],
        decimal=".,"[seed % 3 == 0],
        index=rng.random() < 0.5,
        na_rep=rng.choice(["", "NA"]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    table = read_table(gzip.compress(text.encode()), "drop=note,label=last", name="T.CSV.GZ")
    np.testing.assert_array_equal(table.array, values)
    assert table.labels == frame["class"].tolist()


def test_truncated_gzip_is_rejected(read_table):
    with pytest.raises(InputError, match="truncated"):
        read_table(gzip.compress(b"7,5\n" * 99)[:-6], name="t.csv.gz")


def test_table_is_parsed_again_only_if_its_cache_is_corrupt(read_table, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("7,5\n")
    read_table()
    for chunk in tmp_path.rglob("*.npy"):
        chunk.write_bytes(chunk.read_bytes()[:-1] + b"\x09")
    assert read_table().values == [[7, 5]]
    monkeypatch.setattr("workloads.data.readers.tables.csv_reader.read_blocks", None)
    assert read_table().values == [[7, 5]]


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("workloads.data.readers.tables.csv_reader.MAX_DATA_BYTES", 99, "The limit is"),
        ("workloads.data.readers.tables.base.MAX_COLUMNS", 1, "2 columns. The limit"),
        ("workloads.data.readers.tables.labels.MAX_CLASSES", 9, "more than 9 classes"),
        ("shutil.disk_usage", lambda path: SimpleNamespace(free=10), "Free up disk space"),
    ],
)
def test_limits_are_enforced_before_the_end_of_the_file(
    read_table, small_blocks, monkeypatch, limit, value, message
):
    monkeypatch.setattr(limit, value)
    with pytest.raises(InputError, match=message):
        read_table("x,y\n\n\n" + "".join(f"7,c{row:03}\n" for row in range(99)) + "broken", "label=y")


def test_overlong_line_is_rejected(read_table, small_blocks, monkeypatch):
    monkeypatch.setattr("workloads.data.readers.tables.csv_records.MAX_LINE_CHARACTERS", 50)
    with pytest.raises(InputError, match="Line 3 is over the limit"):
        read_table("x\n1\n" + "7" * 300)


def test_poker_hand(read_table, real_data):
    name = "poker/poker-hand-training-true.data"
    expected = json.loads((real_data / "expected.json").read_text())[name]
    table = read_table(name=real_data / name)
    actual = [list(table.array.shape), table.dtype, table.array.sum(), table.values[12505][:5]]
    assert actual == [expected[key] for key in ("shape", "dtype", "sum", "probe")]
    assert (
        Counter(map(str, read_table(None, "label=last", real_data / name).labels)) == expected["class_counts"]
    )
