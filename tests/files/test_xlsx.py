import gzip
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from reservoir.errors import ReservoirError
from sample_files import batches_of

ROWS = [
    ["id", "name", "price", "born", "paid"],
    [1, "Zoë", 1.234, date(1990, 3, 4), True],
    [2, 'a "b",\nc', 20, date(2025, 12, 31), False],
    [3, None, None, None, None],
]
TABLE = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def workbook(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def rewritten(content, change, part="xl/worksheets/sheet1.xml"):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(saved := io.BytesIO(), "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name == part else old.read(name))
    return saved.getvalue()


def with_cells(xml):
    """A column `a` whose cells are given as XML."""
    rows = "".join(f"<row>{cell}</row>" for cell in xml)
    return rewritten(workbook([["a"]]), lambda text: text.replace("</sheetData>", f"{rows}</sheetData>"))


@pytest.fixture
def read(folder):
    return lambda content, options=None: folder.read(content, options, name="book.xlsx").to_pylist()


@pytest.fixture
def refusal(folder):
    return lambda content, options=None: folder.refusal(content, options, name="book.xlsx")


def add_hidden_sheet(sheet):
    sheet.parent.create_sheet("lists", 0).append(["x"])
    sheet.parent["lists"].sheet_state = "hidden"


SAVED = {
    "clean": workbook(ROWS),
    "title": workbook([["Sales"], [], *ROWS], lambda sheet: sheet.merge_cells("A1:E1")),
    "blank rows": workbook([[], ROWS[0], ROWS[1], [], [" ", ""], *ROWS[2:]]),
    "starts at C1": workbook([[None, None, *row] for row in ROWS]),
    "far empty cell": workbook(ROWS, lambda sheet: setattr(sheet["XFD9999"], "number_format", "0.0")),
    "empty first sheet": workbook(ROWS, lambda sheet: sheet.parent.create_sheet("empty", 0)),
    "hidden sheet": workbook(ROWS, add_hidden_sheet),
    "a sheet of notes": workbook(
        ROWS, lambda sheet: sheet.parent.create_sheet("Read me", 0).append(["Made on a Monday"])
    ),
    "1904": workbook(ROWS, lambda sheet: setattr(sheet.parent, "epoch", CALENDAR_MAC_1904)),
    "ISO dates": workbook(ROWS, lambda sheet: setattr(sheet.parent, "iso_dates", True)),
    "typed as text": workbook([*ROWS[:2], ["2", ROWS[2][1], "20", "31.12.2025", "FALSE"], ROWS[3]]),
    "no places": rewritten(workbook(ROWS), lambda text: re.sub(r' r="\w+"', "", text)),
    "prefixed": rewritten(
        workbook(ROWS), lambda text: re.sub(r"<(/?)(?=\w)", r"<\1x:", text).replace("xmlns=", "xmlns:x=")
    ),
    "compressed": gzip.compress(workbook(ROWS)),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_sheet_gives_one_table_however_it_was_saved(read, way):
    assert read(SAVED[way]) == TABLE


def test_a_sheet_of_many_blocks_keeps_its_rows_and_its_merged_cells(read, monkeypatch):
    monkeypatch.setattr("reservoir_connectors.files.workbook._FEED_BYTES", 300)
    monkeypatch.setattr("reservoir_connectors.files.xlsx_reader._GRID_CELLS", 6)
    rows = [["region", "n"], *([f"r{n // 10}" if n % 10 == 0 else None, n] for n in range(200))]
    content = workbook(rows, lambda sheet: [sheet.merge_cells(f"A{n}:A{n + 9}") for n in range(2, 200, 10)])
    assert read(content) == [{"region": f"r{n // 10}", "n": n} for n in range(200)]


def test_a_heading_over_several_columns_joins_each_of_their_names(read):
    rows = [["id", "2024", None], [None, "in", "out"], [1, 2, 3]]
    content = workbook(rows, lambda sheet: [sheet.merge_cells(span) for span in ("A1:A2", "B1:C1")])
    options = {"csv.header.rows": "2", "csv.first.row.as.header": "true"}
    assert read(content, options) == [{"id": 1, "2024 in": 2, "2024 out": 3}]


@pytest.mark.parametrize(
    ("value", "number_format", "meant"),
    [
        ("01234", "@", "01234"),
        (1234, "00000", "01234"),
        ("12345678901234567890", "@", "12345678901234567890"),
        (12345678901234, "General", 12345678901234),
        (0.15, "0%", 0.15),
        (1e-7, "0.00E+00", 1e-7),
        (5.5, '0.0 "days";[Red]-0.0', 5.5),
        (45000, "[$-409]d\\-mmm\\-yy;@", date(2023, 3, 15)),
        (45000.5, "dd/mm/yyyy", datetime(2023, 3, 15, 12)),
        (datetime(2025, 4, 3, 9, 30, 0, 125000), "m/d/yy h:mm", datetime(2025, 4, 3, 9, 30, 0, 125000)),
        (date(1900, 1, 15), "yyyy-mm-dd", date(1900, 1, 15)),
        (time(9, 30), "h:mm AM/PM", "09:30:00"),
        (timedelta(hours=36, minutes=5), "[h]:mm", "36:05:00"),
    ],
)
def test_a_cell_means_what_its_format_says(read, value, number_format, meant):
    content = workbook([["a"], [value]], lambda sheet: setattr(sheet["A2"], "number_format", number_format))
    assert read(content) == [{"a": meant}]


def test_decimal_commas_in_text_do_not_change_real_numbers(read):
    assert read(workbook([["a", "b"], [1.234, "1.234,5"]])) == [{"a": 1.234, "b": 1234.5}]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["<c><f>1+0.1</f><v>1.1000000000000001</v></c>", '<c t="e"><v>#N/A</v></c>'], [1.1, None]),
        (["<c><v>1</v></c>", '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>'], ["1", "#DIV/0!"]),
        (['<c t="str"><f>x</f><v>a_x000D_b</v></c>', '<c t="str"><f>""</f><v/></c>'], ["a\rb"]),
        (['<c t="inlineStr"><is><r><t>x</t></r><r><t>y</t></r><rPh><t>z</t></rPh></is></c>'], ["xy"]),
    ],
)
def test_formulas_give_their_results_and_errors_stay_visible(read, cells, values):
    assert [row["a"] for row in read(with_cells(cells))] == values


def test_a_formula_that_was_never_worked_out_is_refused(refusal):
    assert "cell A2 of sheet 'Sheet' has a formula" in refusal(workbook([["a"], ["=1+1"]]))


def test_of_several_sheets_one_must_be_named(read, refusal):
    content = workbook(
        ROWS,
        lambda sheet: [sheet.parent.create_sheet("More").append(["x"]), sheet.parent["More"].append([7])],
    )
    assert "'Sheet', 'More'. Set `xlsx.sheet`" in refusal(content)
    assert "no sheet 'less'" in refusal(content, {"xlsx.sheet": "less"})
    assert read(content, {"xlsx.sheet": "more"}) == read(content, {"xlsx.sheet": "2"}) == [{"x": 7}]


def test_a_row_of_totals_is_asked_about(refusal):
    assert "line 3" in refusal(workbook([*ROWS[:2], ["Total", None, 21.234]]))


def test_entities_and_a_sheet_that_unpacks_without_end_are_refused(refusal):
    declared = rewritten(
        workbook(ROWS), lambda text: '<!DOCTYPE a [<!ENTITY e "x">]>' + text[text.index("<work") :]
    )
    assert "entity 'e'" in refusal(declared)
    assert "limit of 32 MB" in refusal(with_cells(["<c><v>" + "1" * 2**26 + "</v></c>"]))


def test_damage_anywhere_gives_a_message_or_a_table(folder, rng):
    clean = workbook(ROWS)
    parts = [
        name
        for name in zipfile.ZipFile(io.BytesIO(clean)).namelist()
        if "theme" not in name and "xl/" in name
    ]

    def spoil(text):
        at = rng.randrange(len(text))
        return text[:at] + rng.choice(["", "9", "-", "Z", "<"]) + text[at + 1 :]

    for _ in range(100):
        at = rng.randrange(len(clean))
        content = rng.choice(
            [rewritten(clean, spoil, rng.choice(parts)), clean[:at] + b"\xff" + clean[at + 1 :]]
        )
        try:
            rows = sum(map(len, batches_of(folder.write(content, "book.xlsx"))))
        except ReservoirError as error:
            assert "book.xlsx" in str(error)
        else:
            assert rows <= len(TABLE)


def test_a_sheet_that_is_parsed_in_many_parts_is_typed_in_one(folder, monkeypatch):
    monkeypatch.setattr("reservoir_connectors.files.workbook._FEED_BYTES", 300)
    path = folder.write(workbook([["a", "b"], *([number, "x"] for number in range(50))]), "data.xlsx")

    assert [len(batch) for batch in batches_of(path)] == [50]
