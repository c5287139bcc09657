"""One table, in the many ways that people save it."""

import gzip

from files import as_text, people

ROWS = people()
CLEAN = as_text(ROWS)


def with_pay(spell, rows=ROWS):
    return [rows[0], *([row[0], spell(float(row[1])), *row[2:]] for row in rows[1:])]


def german(pay):
    return f"{pay:,.2f}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": as_text(ROWS, end="\r\n"),
    "CR": as_text(ROWS, end="\r"),
    "no last newline": CLEAN.rstrip(),
    "decimal commas": as_text(with_pay(lambda pay: f"{pay:.2f}".replace(".", ",")), ";"),
    "German thousands": as_text(with_pay(german), ";"),
    "English thousands": as_text(with_pay(lambda pay: f'"{pay:,.2f}"')),
    "French thousands": as_text(with_pay(lambda pay: german(pay).replace(".", "\u202f")), ";"),
    "exponents": as_text(with_pay(lambda pay: f"{pay:+.6E}")),
    "semicolons": as_text(ROWS, ";"),
    "tabs": as_text(ROWS, "\t"),
    "UTF-16": as_text(ROWS, "\t", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Members, all towns\n\nExported on 2024-01-01\n" + CLEAN,
    "padded titles": "Members,,,,,\n,,,,,\nBy:,the office,,,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + as_text(ROWS, ";"),
    "blank rows": "\n" + as_text(ROWS[:50]) + "\n,,,,,\n  \n" + as_text(ROWS[50:]) + "\n\n",
    "trailing separators": as_text(ROWS, end=",,\n"),
    "trailing in rows alone": as_text(ROWS[:1]) + as_text(ROWS[1:], end=",\n"),
    "spaces": as_text(ROWS, " , "),
    "all quoted": as_text([[f'"{cell}"' for cell in row] for row in ROWS], ", "),
    "code fence": f"```csv\n{CLEAN}```\n",
    "row numbers": as_text([[str(at or ""), *row] for at, row in enumerate(ROWS)]),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    **{
        f"{mark} as missing": CLEAN.replace("\n,", f"\n{mark},")
        for mark in ("?", "n/a", "NA", "#N/A")
    },
}
