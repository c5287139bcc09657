"""Money, units, dates, times and codes in a table's cells."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ndftree._input._written._cells import Cells
from ndftree._input._written._dates import Dates
from ndftree._input._written._numbers import Numbers

AMOUNTS = np.random.default_rng(0).uniform(-3000, 90_000, 60).round(2)
START = datetime.datetime(2023, 2, 11, 9, 25)
MOMENTS = [START + datetime.timedelta(days=11 * n, minutes=97 * n) for n in range(40)]
DAYS = [moment.replace(hour=0, minute=0) for moment in MOMENTS]


@pytest.fixture
def column(read):
    def column(*texts, sep=",", **options):
        frame = pd.DataFrame({"x": texts, "other": "a"})
        return read(frame.to_csv(index=False, sep=sep), **options)["x"]

    return column


def cells_of(*values):
    return Cells.of("t.csv", "x", pa.array(values), np.arange(len(values)), "line")


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        *(form.format for form in ("${:,.2f}", "{:.2f} €", "₹{:,.2f}", "CHF {:.2f}", "{:.2f} USD")),
        *(form.format for form in (" $ {:12,.2f} ", "{}%", "{} m²", "{}km/h", "{} °C", "R$ {}")),
        lambda n: f"{german(n)}\u00a0€",
        lambda n: f"CHF {n:,.2f}".replace(",", "'"),
        lambda n: f"({-n:.2f})" if n < 0 else f"{n:.2f}",
        lambda n: f"(${-n:,.2f})" if n < 0 else f"${n:,.2f}",
        lambda n: f" $ ({-n:,.2f})" if n < 0 else f" $ {n:,.2f} ",
        lambda n: f"-£{-n}" if n < 0 else f"£{n}",
        lambda n: f"{-n}-" if n < 0 else f"{n}",
        lambda n: f"{n}".replace("-", "\u2212"),
    ],
)
@pytest.mark.parametrize("sep", ",;")
def test_money_and_units_are_numbers(column, spell, sep):
    assert (AMOUNTS < 0).any()
    found = column(*map(spell, AMOUNTS.tolist()), "n/a", sep=sep)
    assert_array_equal(found, [*AMOUNTS, np.nan])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["₹1,58,707.30", "₹12"], [158707.3, 12]),
        (["$1,200", "$950"], [1200, 950]),
        ([" $ -   ", "$5.50", "0"], [0, 5.5, 0]),
        (["1.200,- €", "3,50 €"], [1200, 3.5]),
        (["1 year", "2 years"], [1, 2]),
        (["Rs.500", "Rs. 20"], [500, 20]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["007", "012", "100"], [7, 12, 100]),
        (["1", "1.0", "01.5"], [1, 1, 1.5]),
    ],
)
def test_other_ways_to_write_a_number(column, texts, expected):
    assert column(*texts).tolist() == expected


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["$1.50", "$2", "3.50 €"], r"line 4.*unit '€', but other cells have the unit '\$'"),
        (["12 kg", "30 lb", "7 kg"], "line 3.*unit 'lb', but other cells have the unit 'kg'"),
        (["5%", "0.07", "9%"], "line 3.*no unit, but other cells have the unit '%'"),
        (["300", "1.5k", "20"], "line 3.*unit 'k', but other cells have no unit"),
        (["1.5 kg", "2.5 kg", "heavy"], "line 4.*'heavy' is not a plain number"),
        (["$1.50", "$2", "(-$3)"], "line 4.*not a plain number"),
        (["1,659 €", "1,720 €"], "decimal or a thousands mark"),
        (["1.200 €", "950 €"], "decimal or a thousands mark"),
    ],
)
def test_a_column_has_one_unit(column, texts, message):
    with pytest.raises(ValueError, match=message):
        column(*texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["01", "1", "001"],
        ["A12", "A13", "B7"],
        ["SKU 1", "SKU 2"],
        ["E11.9", "E12.1"],
        ["1st", "2nd", "3rd"],
        ["4G", "5G"],
        ["2D", "3D"],
        ["10+ years", "1 year", "2 years", "3 years"],
        ["500 mg", "1 g"],
        ["16:9", "16:10", "4:3"],
        ["2011-12", "2012-13"],
    ],
)
def test_codes_and_levels_stay_categories(column, texts):
    assert column(*texts * 3).tolist() == texts * 3


@pytest.mark.parametrize("form", ["id{}", "{0} by {0}", "{}/7", "week {} of 2024"])
def test_any_other_column_of_distinct_values_stays_text(column, form):
    texts = [form.format(n) for n in range(40)]
    assert column(*texts).tolist() == texts


@pytest.mark.parametrize("slip", ["oslo", "Oslo.", "\uff2fslo"])
def test_two_spellings_of_a_category_are_pointed_out(column, slip):
    with pytest.warns(UserWarning, match="has both 'Oslo' and"):
        column(*["Oslo", "Lima", slip] * 3)
    assert len(column(*["Oslo", "Lima"] * 3, slip)) == 7


@settings(max_examples=400)
@given(st.text("0123+-.,eEnaifx_( )", max_size=5), st.sampled_from(".,"))
def test_arrow_takes_only_the_numbers_that_the_full_rules_take(text, decimal):
    quick, full = Numbers(cells_of(text)), Numbers(cells_of(text))
    full.plain = lambda decimal: None
    if (values := quick.plain(decimal)) is not None:
        assert_array_equal(values, full.read(decimal, None, "")[0])


@pytest.mark.parametrize(
    "form",
    [
        *("{0.year}/{0.month}/{0.day}", "{:%b %d %Y}", "{:%d%b%Y}", "{0.day} {0:%b %Y}"),
        *("{:%d.%m.%Y}", "{0.month}/{0.day}/{0.year}", "{:%A, %B %d, %Y}", "{:%d-%b-%y}"),
        *("{0:%B} {0.day}th, {0.year}", "{:%m/%d/%y}", "{:%Y-%m-%d}"),
    ],
)
def test_dates_with_one_reading(column, form):
    assert column(*map(form.format, DAYS), "?").tolist() == [*DAYS, pd.NaT]


@pytest.mark.parametrize(
    "form",
    [
        *("{:%Y%m%dT%H%M%S}", "{:%Y%m%dT%H%MZ}", "{0:%Y-%m-%d} {0.hour}:{0:%M} UTC"),
        *("{:%m/%d/%Y %I:%M %p}", "{:%d.%m.%Y, %H:%M:%S}", "{:%a %b %d %H:%M:%S %Y}"),
        *("{:%d%b%Y:%H:%M:%S}", "{:%a, %d %b %Y %H:%M:%S GMT}", "{:%Y-%m-%dT%H:%M:%SZ}"),
    ],
)
def test_moments_with_one_reading(column, form):
    zone = datetime.UTC if form.endswith(("Z}", "UTC", "GMT}")) else None
    expected = [moment.replace(tzinfo=zone) for moment in MOMENTS]
    assert column(*map(form.format, MOMENTS)).tolist() == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["2024-01-01 12:00+02:00", "2024-01-01 10:00Z"], ["2024-01-01T10"] * 2),
        (
            ["30/Jan/2024:15:18:45 -0530", "1 Feb 2024 1:00 UTC+2"],
            ["2024-01-30T20:48:45", "2024-01-31T23"],
        ),
        (
            ["2024/1/1 0:00:00.000000007", "2024/1/1 12:05 AM"],
            ["2024-01-01T00:00:00.000000007", "2024-01-01T00:05"],
        ),
        (["2024-01", "Sept 2024"], ["2024-01-01", "2024-09-01"]),
        (["01/01/2024", "02/02/2024"], ["2024-01-01", "2024-02-02"]),
        pytest.param(
            ["31/12/9999 0:00:00.9999999"],
            ["9999-12-31T00:00:00.999999"],
            marks=pytest.mark.skipif(pd.__version__ < "3", reason="its years end at 2261"),
        ),
        (["9999-12-31", "2024-01-01"], ["9999-12-31", "2024-01-01"]),
    ],
)
def test_zones_fractions_and_months(column, texts, expected):
    times = column(*texts)
    assert_array_equal(
        times.dt.tz_convert(None) if times.dt.tz else times, np.array(expected, "M8")
    )


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1/1/2024", "1/2/2024"], "line 3.*2024-02-01 or 2024-01-02.*%d/%m/%Y or %m/%d/%Y"),
        (["30/01/24"], "2024-01-30 or 2030-01-24"),
        (["30/01/2024", "29/01/2024", "01/30/2024"], "line 4.*not a date of the form %d/%m/%Y"),
        (["30 Jan 2024", "30 Feb 2024"], "line 3.*not a date"),
        (["2024-01-30 9:25 CST"], "not a date"),
        (["2024-01-30 24:25"], "not a date"),
        (["1.2.10", "1.13.11"], "not a date"),
        (["59:30", "12:05"], "line 2.*hours and minutes, or minutes and seconds"),
        (["1:02:03", "12:05"], "line 3.*hours and minutes, or minutes and seconds"),
    ],
)
def test_a_date_in_doubt_is_refused(column, texts, message):
    with pytest.raises(ValueError, match=message):
        column(*texts)


def test_a_format_decides_and_binds(column):
    assert column("1/2/2024 9:25", date_format="%d/%m/%Y")[0] == pd.Timestamp(2024, 2, 1, 9, 25)
    assert column("2024032", date_format="%Y%j")[0] == pd.Timestamp(2024, 2, 1)
    for text in ("01/30/2024", "now"):
        with pytest.raises(ValueError, match=f"'{text}' is not a date"):
            column("31/12/2024", text, date_format="%d/%m/%Y")


@pytest.mark.parametrize(
    "years",
    [
        range(1950, 2000),
        range(1931, 2008),
        range(2024, 2055),
        range(1985, 2030),
        [1955],
        [1955, 2010],
    ],
)
@pytest.mark.parametrize("form", ["%d-%b-%y", "%m/%d/%y %H:%M"])
def test_years_of_two_digits_lie_together(column, years, form):
    days = [datetime.datetime(year, 1, 30) for year in years]
    assert column(*(day.strftime(form) for day in days)).tolist() == days


def test_a_whole_century_needs_its_years_in_full(column):
    with pytest.raises(ValueError, match="may be in either century"):
        column(*(f"30-Jan-{year:02}" for year in range(100)))
    assert column("30-Jan-2055")[0].year == 2055


@pytest.mark.parametrize("form", ["{:%H:%M:%S}", "{0.hour}:{0:%M}", "{:%I:%M %p}"])
def test_a_time_of_day_is_the_time_since_midnight(column, form):
    expected = [moment - day for moment, day in zip(MOMENTS, DAYS, strict=True)]
    assert column(*map(form.format, MOMENTS)).tolist() == expected


def test_durations(column):
    found = column("01:30:00", "1.5 h", "1h 30min", "PT1H30M", "0 days 01:30:00", "25:30:00")
    assert (found / np.timedelta64(1, "h")).tolist() == [1.5] * 5 + [25.5]


@pytest.mark.parametrize("text", ["1,5 h", "PT1.5H", "P1M", "1 2 days", "90"])
def test_a_duration_that_pandas_would_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        Dates(cells_of(text)).durations("")


def test_categories_are_composed_and_nan_is_missing():
    assert list(cells_of("cafe\u0301", "caf\u00e9").categories()) == ["caf\u00e9"] * 2
    assert cells_of(1.5, np.nan).categories().isna().tolist() == [False, True]
