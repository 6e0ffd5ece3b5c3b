"""Search results, entries and comments, for people."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from reservoir_console.output import printable
from reservoir_imp.search.highlights import Highlight
from reservoir_imp.search.results import Card, Results

if TYPE_CHECKING:
    from reservoir_imp.comments import Comment
    from reservoir_imp.showing import Shown

FACET_VALUES = 5
OPENING = 1000  # characters, in place of a summary


def print_results(results: Results) -> None:
    for hit in results.hits:
        _print_heading(hit)
        passages = [one for one in hit.highlights if one.field != "title"]
        for passage in passages:
            click.echo(f"  {'' if passage.field == 'text' else f'{passage.field}: '}{_marked(passage)}")
        if not passages and hit.summary:
            _line(f"  {hit.summary}")
        print()
    print(f"{len(results.hits):,} of {results.total:,} found." if results.total else "Nothing found.")
    for facet, counts in results.facets.items():
        if len(counts) > 1:
            _labelled(facet, [f"{value} ({count:,})" for value, count in counts.items()][:FACET_VALUES])


def print_shown(shown: "Shown") -> None:
    from reservoir_console.catalogue_reports import print_person_page, print_table_page

    if shown.table:
        print_table_page(shown.table)
    elif shown.person:
        print_person_page(shown.person)
    else:
        _print_heading(shown)
        _line(f"\n{shown.summary or shown.text[:OPENING]}\n")
    _labelled("keywords", shown.keywords)
    _labelled("topics", shown.topics, "; ")
    for mention in shown.mentions:
        _line(f"\nAbout {mention.source}:")
        for sentence in mention.sentences:
            _line(f"  {sentence}")
    if shown.related:
        print("\nRelated documents:")
    for hit in shown.related:
        _line(f"  {hit.id}  {hit.title}")
    if shown.comments:
        print("\nComments:")
    print_comments(shown.comments)


def print_comments(comments: Iterable["Comment"]) -> None:
    for comment in comments:
        _line(f"{comment.id}  {comment.author}, {comment.created:%Y-%m-%d %H:%M} UTC")
        for line in comment.text.splitlines():
            _line(f"  {line}")


def _print_heading(card: Card) -> None:
    click.echo(f"{click.style(printable(card.title), bold=True)}  [{printable(card.id)}]")
    about = card.kind == "document" and card.sources and f"about {', '.join(card.sources)}"
    facts = [card.path or card.kind, ", ".join(card.authors), card.date and f"{card.date:%Y-%m-%d}", about]
    _line("  " + " · ".join(str(fact) for fact in facts if fact))
    if card.status != "ok":
        _line(f"  {card.status}: {card.problem}")


def _marked(passage: Highlight) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in passage.spans:
        pieces += (
            printable(passage.text[done:start]),
            click.style(printable(passage.text[start:end]), bold=True),
        )
        done = end
    return "".join([*pieces, printable(passage.text[done:])])


def _labelled(label: str, values: Iterable[str], separator: str = ", ") -> None:
    if text := separator.join(values):
        _line(f"  {label}: {text}")


def _line(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))
