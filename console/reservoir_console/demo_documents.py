"""The demo's documents: what four departments have written about the flights data."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import EmailMessage
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Document:
    path: str  # under `documents/`
    title: str
    author: str
    date: datetime
    paragraphs: tuple[str, ...]


DOCUMENTS = [
    Document(
        "operations/reading-the-flights-table.md",
        "Reading the flights table",
        "Operations control",
        datetime(2014, 1, 13, tzinfo=UTC),
        (
            "The flights table has one row for each of the 336,776 flights that were scheduled to leave Newark, "
            "JFK or LaGuardia in 2013. The columns origin and dest hold airport codes, carrier holds the airline's "
            "code, and tailnum names the aircraft.",
            "The columns dep_time, sched_dep_time, arr_time and sched_arr_time are local clock times written as "
            "numbers, so 517 means 5:17. Do not subtract them. Use dep_delay and arr_delay, which are in minutes "
            "and are negative for an early flight. The air_time is in minutes too, and the distance in miles.",
            "The scheduled hour of departure is in time_hour, in UTC. The last flights of New Year's Eve "
            "therefore lie in the partition of January 2014.",
        ),
    ),
    Document(
        "operations/departure-delays-2013.pptx",
        "Departure delays in 2013",
        "Operations control",
        datetime(2014, 2, 3, tzinfo=UTC),
        (
            "Delays build up through the day. Flights scheduled in the hour from 6:00 had a mean departure delay "
            "of 1.6 minutes, and those in the hour from 19:00 had 24.8.",
            "Summer was the worst season for flights. The mean dep_delay was 21.7 minutes in July and 20.8 in "
            "June, against 5.4 in November.",
            "The origin matters less than the hour. Flights left Newark 15.1 minutes late on average, JFK 12.1 "
            "and LaGuardia 10.3.",
        ),
    ),
    Document(
        "operations/cancelled-flights.eml",
        "How to count cancelled flights",
        "Crew scheduling",
        datetime(2014, 2, 10, tzinfo=UTC),
        (
            "The flights table has no flag for a cancellation. Count the flights whose dep_time is null: there "
            "are 8,255. The worst days were 8 and 9 February, with 472 and 393, when a blizzard struck.",
            "Another 1,175 flights departed but have no arr_delay, as happens when a flight is diverted. A mean "
            "arrival delay leaves out both kinds, so report the cancellations beside it.",
        ),
    ),
    Document(
        "fleet/aircraft-register.docx",
        "What the aircraft register covers",
        "Fleet planning",
        datetime(2014, 3, 4, tzinfo=UTC),
        (
            "The planes table lists 3,322 aircraft by tailnum, with their manufacturer, model, engines and seats. "
            "Its year is the year of manufacture, from 1956 to 2013, and is missing for 70 planes. The speed is "
            "known for only 23 planes.",
            "Boeing built 1,630 of the planes. One manufacturer may have several spellings: add AIRBUS to AIRBUS "
            "INDUSTRIE before you compare their seats or models.",
            "Join flights to planes on tailnum with a left join. The tail numbers of 50,094 flights are not in "
            "the register, nearly all of them flown by Envoy Air and American Airlines.",
        ),
    ),
    Document(
        "fleet/planes-columns.xlsx",
        "Columns of the planes table",
        "Maintenance records",
        datetime(2014, 3, 18, tzinfo=UTC),
        (
            "tailnum: The tail number, which is the key of the planes table.",
            "year: The year in which the plane was built.",
            "type: Fixed wing with one engine or several, or rotorcraft.",
            "manufacturer: Who built the plane, in capitals.",
            "model: The manufacturer's name for the model, such as A320-232.",
            "engines: The number of engines.",
            "seats: The number of seats, from 2 to 450.",
            "speed: The cruising speed in miles an hour. It is nearly always null.",
            "engine: The type of engine, such as Turbo-fan.",
        ),
    ),
    Document(
        "meteorology/hourly-weather.html",
        "Hourly weather observations",
        "Weather desk",
        datetime(2014, 1, 20, tzinfo=UTC),
        (
            "The weather table holds 26,115 hourly observations from the three New York airports. The temperature "
            "temp and the dew point dewp are in degrees Fahrenheit, humid is in percent, precip in inches and "
            "pressure in millibars. The visibility visib is in miles, and stops at 10.",
            "In the weather table, wind_dir is in degrees, and wind_speed and wind_gust are in miles an hour. A "
            "null wind_gust means that no gust was reported. One wind_speed of 1,048 is an error: filter it out.",
            "The weather observations end on 30 December, and a few earlier hours are missing.",
        ),
    ),
    Document(
        "meteorology/visibility-and-delay.ipynb",
        "Does fog delay departures?",
        "Weather desk",
        datetime(2014, 4, 7, tzinfo=UTC),
        (
            "Join flights to the hourly weather on origin and time_hour. All but 1,556 flights find a weather "
            "observation for their scheduled hour.",
            "With a visib of under one mile, the mean dep_delay of flights was 29.7 minutes. In clear weather it "
            "was 11.0. Poor visibility often comes with precip and wind, so fog alone may not be the cause.",
        ),
    ),
    Document(
        "network/airports-and-airlines.txt",
        "Looking up airports and airlines",
        "Network planning",
        datetime(2014, 2, 24, tzinfo=UTC),
        (
            "The airports table gives the name, lat, lon, alt and time zone of 1,458 airports by their faa code. "
            "The altitude alt is in feet. For local times use tzone, since tz ignores daylight saving.",
            "Four of the 105 destinations are missing from the airports table: SJU, BQN and PSE in Puerto Rico, "
            "and STT in the Virgin Islands. An inner join on the faa code loses their 7,602 flights.",
            "The airlines table gives the name of each of the 16 airlines by its two-letter carrier code. United "
            "(UA) was the largest carrier, before JetBlue (B6) and ExpressJet (EV).",
        ),
    ),
]


def write_documents(root: Path) -> dict[str, Path]:
    """Write the documents that are not there yet, and return each department's folder."""
    folders = {}
    for document in DOCUMENTS:
        path = root / "documents" / document.path
        folders[path.parent.name] = path.parent
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            WRITERS[path.suffix](path, document)
    return folders


def _write_text(path: Path, document: Document) -> None:
    heading = f"{document.title}\nAuthor: {document.author}\nDate: {document.date.date()}"
    path.write_text("\n\n".join([heading, *document.paragraphs]) + "\n", "utf-8")


def _write_markdown(path: Path, document: Document) -> None:
    front = f"---\nauthor: {json.dumps(document.author)}\ndate: {document.date.date()}\n---"
    path.write_text("\n\n".join([front, f"# {document.title}", *document.paragraphs]) + "\n", "utf-8")


def _write_page(path: Path, document: Document) -> None:
    title = html.escape(document.title)
    lines = [
        f'<!doctype html>\n<meta charset="utf-8">\n<title>{title}</title>',
        f'<meta name="author" content="{html.escape(document.author)}">',
        f'<meta name="date" content="{document.date.date()}">\n<h1>{title}</h1>',
        *(f"<p>{html.escape(paragraph)}</p>" for paragraph in document.paragraphs),
    ]
    path.write_text("\n".join(lines) + "\n", "utf-8")


def _write_mail(path: Path, document: Document) -> None:
    message = EmailMessage()
    message["From"] = f'"{document.author}" <team@example.org>'
    message["Subject"] = document.title
    message["Date"] = document.date
    message.set_content("\n\n".join(document.paragraphs))
    path.write_bytes(bytes(message))


def _write_notebook(path: Path, document: Document) -> None:
    texts = [f"# {document.title}", *document.paragraphs]
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {"authors": [{"name": document.author}], "date": str(document.date.date())},
        "cells": [{"cell_type": "markdown", "metadata": {}, "source": text} for text in texts],
    }
    path.write_text(json.dumps(notebook, indent=1) + "\n", "utf-8")


def _write_word(path: Path, document: Document) -> None:
    import docx

    file = docx.Document()
    file.add_heading(document.title, 0)
    for paragraph in document.paragraphs:
        file.add_paragraph(paragraph)
    _save_signed(file, path, document)


def _write_slides(path: Path, document: Document) -> None:
    import pptx

    file = pptx.Presentation()
    file.slides.add_slide(file.slide_layouts[0]).placeholders[0].text = document.title
    for paragraph in document.paragraphs:
        heading, body = file.slides.add_slide(file.slide_layouts[1]).placeholders
        heading.text, _, body.text = paragraph.partition(". ")
    _save_signed(file, path, document)


def _save_signed(file: Any, path: Path, document: Document) -> None:
    properties = file.core_properties
    properties.title, properties.comments = document.title, ""
    properties.author = properties.last_modified_by = document.author
    properties.created = properties.modified = document.date
    file.save(str(path))


def _write_workbook(path: Path, document: Document) -> None:
    import openpyxl

    file = openpyxl.Workbook()
    for paragraph in document.paragraphs:
        file.active.append(paragraph.split(": ", 1))
    file.properties.title, file.properties.creator = document.title, document.author
    file.properties.created = document.date
    file.save(path)


WRITERS: dict[str, Callable[[Path, Document], None]] = {
    ".txt": _write_text,
    ".md": _write_markdown,
    ".html": _write_page,
    ".eml": _write_mail,
    ".ipynb": _write_notebook,
    ".docx": _write_word,
    ".pptx": _write_slides,
    ".xlsx": _write_workbook,
}
