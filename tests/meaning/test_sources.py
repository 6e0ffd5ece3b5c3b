import random

import pytest
from benchmarks.imp_sources import read_collections

from meaning_examples import (
    ABOUT,
    BREAD,
    COMPANY,
    FLIGHTS,
    MINUTES,
    NOVEL,
    PASSWORDS,
    WINTER,
    share_right,
    source,
)
from reservoir_imp.meaning.classify import Classifier
from reservoir_imp.meaning.outline import outline, read_sentences


def names(sources, text):
    return [mention.source for mention in Classifier(sources).mentions([text])[0]]


@pytest.mark.parametrize(("text", "expected"), ABOUT, ids=[text[:20] for text, _ in ABOUT])
def test_a_document_gets_the_sources_that_it_is_about_and_no_others(text, expected):
    assert set(names(FLIGHTS + COMPANY, text)) == expected


def test_each_source_comes_with_the_sentences_that_show_it():
    [(flights, weather), (payroll,)] = Classifier(FLIGHTS + COMPANY).mentions([WINTER, MINUTES])
    assert "departure delay" in flights.sentences[0]
    assert any("wind gusts" in sentence for sentence in weather.sentences)
    assert payroll.sentences == ("The dashboard was wrong last week because gross_salary was summed twice.",)


@pytest.mark.parametrize("written", ["stock_levels", "StockLevels", "`stock_levels`", "qtyOnHand"])
def test_one_name_in_a_long_document_is_enough(written):
    text = "\n".join([NOVEL, BREAD, PASSWORDS] * 40) + f"\nSomebody should look at {written} soon."
    assert names(COMPANY, text) == ["stock_levels"]


def test_a_table_that_only_repeats_the_words_of_another_is_left_out_unless_named():
    sources = [*FLIGHTS, source("sat_flight", "flight_hk dep_delay arr_delay load_date")]
    assert names(sources, WINTER) == ["flights", "weather"]
    assert "sat_flight" in names(sources, f"{WINTER}\nIts history is in sat_flight.")


def test_abbreviations_joined_words_synonyms_and_well_known_names_count():
    sources = [
        source("a", "precip"),
        source("b", "birthweight"),
        source("c", "vendor"),
        source("d", "country"),
    ]
    texts = ["Any precipitation?", "The weight at birth", "Our suppliers", "How many are in Portugal?"]
    assert [names(sources, text) for text in texts] == [["a"], ["b"], ["c"], ["d"]]


def test_a_description_in_another_language_matches_by_its_telling_words_only():
    sources = [
        source("t1", "x", "Die Bestellungen der Kunden und der Umsatz"),
        source("t2", "x", "每日天气预报"),
    ]
    assert names(sources, "Der Umsatz mit den Kunden ist gestiegen.") == ["t1"]
    assert names(sources, "Der Hund und die Katze der Nachbarn.") == []
    assert names(sources, "这是天气预报。") == ["t2"]


def test_sources_without_words_and_no_sources_give_nothing():
    assert names([], WINTER) == names([source("_", ""), source("a", "1 2")], WINTER) == []


def test_mentions_depend_neither_on_other_texts_nor_on_sources_that_do_not_concern_the_text():
    print("seed", seed := random.randrange(2**32))
    rng, texts = random.Random(seed), [text for text, _ in ABOUT]
    outlines = [outline(read_sentences(text)) for text in texts]
    together = Classifier(FLIGHTS + COMPANY).mentions(texts)
    for _ in range(5):
        sources = rng.sample(FLIGHTS + COMPANY, 11)
        others = Classifier(sources[2:])
        for text, found, concerned in zip(
            texts, together, Classifier(sources[:2]).concerns(outlines), strict=True
        ):
            assert concerned or others.mentions([text]) == [found]


@pytest.mark.parametrize("form", ["prefixed", "described", "bare"])
def test_spider_questions_find_their_database_while_cranfield_abstracts_find_none(test_data, form):
    data = read_collections(test_data)
    classifier = Classifier(data.sources(form))
    assert share_right(classifier, data) >= 0.8
    assert sum(map(bool, classifier.mentions(data.unrelated))) < 0.05 * len(data.unrelated)


def test_cranfield_abstracts_are_not_about_the_flights_data(test_data):
    abstracts = read_collections(test_data).unrelated
    assert sum(map(bool, Classifier(FLIGHTS).mentions(abstracts))) < 0.05 * len(abstracts)
