"""The index in a folder of the project, by tantivy."""

import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec
import tantivy
from tantivy import Occur, Query

from reservoir.durable import replace_file
from reservoir_imp.search.index import (
    FACETS,
    Damaged,
    Found,
    Match,
    Progress,
    Record,
    Tags,
    facets_of,
    tag,
    terms_aggregations,
)

WRITER_BYTES = 256 * 2**20


def _schema() -> tantivy.Schema:
    fields = tantivy.SchemaBuilder()
    fields.add_text_field("text", tokenizer_name="whitespace")
    fields.add_text_field("spellings", tokenizer_name="whitespace", index_option="basic")
    fields.add_text_field("tags", tokenizer_name="raw", index_option="basic")
    for facet in FACETS:
        fields.add_text_field(facet, fast=True, tokenizer_name="raw", index_option="basic")
    fields.add_integer_field("time", fast=True)
    fields.add_bytes_field("stored", stored=True)
    return fields.build()


SCHEMA = _schema()


class EmbeddedIndex:
    """Threads may share one. Writers must take turns."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._progress_file = folder / "progress.json"
        self._opening = threading.Lock()
        self._opened: tuple[Progress, tantivy.Searcher] | None = None

    def progress(self) -> Progress | None:
        try:
            return msgspec.json.decode(self._progress_file.read_bytes(), type=Progress)
        except (OSError, msgspec.DecodeError):
            return None

    def clear(self) -> None:
        self._progress_file.unlink(missing_ok=True)  # first, so that a kill leaves nothing that looks whole
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        with self._explained():
            tantivy.Index(SCHEMA, str(self._folder), reuse=False)

    def write(self, changes: Iterable[tuple[str, Record | None]], progress: Progress) -> None:
        with self._explained():
            index = self._open()
            writer = index.writer(WRITER_BYTES, 1)
            try:
                for id, record in changes:
                    writer.delete_documents_by_term("tags", tag("id", id))
                    if record:
                        writer.add_document(_document(record))
                writer.commit()
                replace_file(self._progress_file, msgspec.json.encode(progress))
            finally:
                writer.wait_merging_threads()  # and let go of tantivy's lock

    def frequencies(self, terms: Sequence[str], required: Sequence[Tags]) -> tuple[int, list[int]]:
        with self._explained():
            searcher = self._searcher()
            if not required:
                return searcher.num_docs, [searcher.doc_freq("text", term) for term in terms]
            within = [(Occur.Must, _any_tag(tags)) for tags in required]

            def count(*clauses: tuple[Occur, Query]) -> int:
                found = searcher.search(Query.boolean_query([*within, *clauses]), 1)
                return int(found.count)  # type: ignore[attr-defined]

            return count(), [count((Occur.Must, _term(term))) for term in terms]

    def find(self, match: Match, limit: int, facets: Sequence[str]) -> Found:
        with self._explained(), ThreadPoolExecutor(1) as beside:
            searcher, order = self._searcher(), None if match.scores else "time"
            counting = _query(replace(match, wordings=())), terms_aggregations(facets)
            counts = beside.submit(searcher.aggregate, *counting) if facets else None
            hits = searcher.search(_query(match), limit, count=False, order_by_field=order).hits
            best = [(0.0 if order else score, searcher.doc(at)["stored"][0].decode()) for score, at in hits]
            return Found(best, facets_of(counts.result() if counts else {}))

    def _open(self) -> tantivy.Index:
        index = tantivy.Index.open(str(self._folder))
        index.config_reader("manual")  # or a thread would poll the folder
        return index

    def _searcher(self) -> tantivy.Searcher:
        with self._opening:
            progress = self.progress()
            if self._opened and self._opened[0] == progress:
                return self._opened[1]
            searcher, now = self._open().searcher(), self.progress()
            if not (progress and now and progress.build == now.build):  # it may have opened an empty one
                raise ValueError("it is being rebuilt")
            self._opened = progress, searcher
            return searcher

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # A panic in Rust has no class that can be imported.
            if type(error) is not ValueError and type(error).__name__ != "PanicException":
                raise
            raise Damaged(
                f"Cannot use the search index in {self._folder}: {error}. Check the disk and its free space."
            ) from None


def _document(record: Record) -> tantivy.Document:
    fields = {"text": record.text, "spellings": record.spellings, "tags": record.tags, "time": record.time}
    document = tantivy.Document.from_dict(fields | record.facets, SCHEMA)
    document.add_bytes("stored", record.stored.encode())
    return document


def _query(match: Match) -> Query:
    musts = [*map(_any_tag, match.required), *map(_phrase, match.phrases)]
    shoulds = [
        *(Query.boost_query(_term(term), weight) for term, weight in match.terms.items()),
        *(Query.const_score_query(_prefix(prefix), score) for prefix, score in match.prefixes.items()),
        *(Query.const_score_query(_any_tag(tags), score) for tags, score in match.bonuses),
        *(Query.const_score_query(_phrase(terms), score) for terms, score in match.wordings),
    ]
    clauses = [(Occur.Must, Query.const_score_query(must, 0.0)) for must in musts]
    if shoulds:
        clauses.append((Occur.Must, Query.boolean_query([(Occur.Should, should) for should in shoulds])))
    return Query.boolean_query(clauses) if clauses else Query.all_query()


def _term(term: str) -> Query:
    return Query.term_query(SCHEMA, "text", term, "freq")


def _phrase(terms: Sequence[str]) -> Query:
    return Query.phrase_query(SCHEMA, "text", list(terms)) if len(terms) > 1 else _term(terms[0])


def _prefix(prefix: str) -> Query:
    return Query.fuzzy_term_query(SCHEMA, "spellings", prefix, distance=0, prefix=True)


def _any_tag(tags: Tags) -> Query:
    return Query.boolean_query(
        [(Occur.Should, Query.term_query(SCHEMA, "tags", one, "basic")) for one in tags]
    )
