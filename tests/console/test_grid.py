from reservoir_console.grid import grid_lines


def test_columns_line_up_whatever_the_width_of_their_letters():
    rows = [["city", "n"], ["東京", "7"], ["Zürich", "120"], ["", ""]]

    assert list(grid_lines(rows, {1}, None, "-")) == [
        "city       n",
        "------------",
        "東京       7",
        "Zürich   120",
        "",
    ]


def test_only_the_widest_column_is_folded_to_fit_and_loses_nothing():
    rows = [["id", "note"], ["1", "late in snow"], ["2", "東京東京東京"]]

    assert list(grid_lines(rows, (), 13, "-")) == [
        "id   note",
        "-------------",
        "1    late in",
        "     snow",
        "2    東京東京",
        "     東京",
    ]
