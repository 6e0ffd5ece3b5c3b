import random

import pytest

from meaning_examples import COMPANY, FLIGHTS, WINTER
from reservoir_imp.meaning.classify import Classifier
from reservoir_imp.meaning.keywords import bag_of, keywords
from reservoir_imp.meaning.summary import MOST_CHARACTERS, summarise
from reservoir_imp.meaning.training import fitted
from reservoir_imp.meaning.words import LONGEST_SENTENCE, sentences, terms, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dep_delay depDelay DepDelay DEP_DELAY", "dep delay " * 4),
        ("HTTPServer userIDs line2", "http server user ids line 2"),
        ("Größe l'e\u0301te\u0301 Привет नमस्ते", "größe l été привет नमस्ते"),
        ("東京都 \ufb01le", "東京 京都 file"),
    ],
)
def test_names_and_other_scripts_split_into_words(text, expected):
    assert words(text) == expected.split()


def test_terms_are_stems_without_stop_words_or_numbers():
    assert terms("The 12 flights were delayed") == ["flight", "delay"]


def test_sentences_end_at_stops_paragraphs_and_items_but_not_at_abbreviations_or_wrapped_lines():
    text = 'Title\n\nDr. Rao saw 3.5 mm,\ne.g. at night. "Why?" she asked\n- one\n- two\n\n你好。再见。'
    expected = [
        "Title",
        "Dr. Rao saw 3.5 mm, e.g. at night.",
        '"Why?"',
        "she asked",
        "one",
        "two",
        "你好。",
        "再见。",
    ]
    assert sentences(text) == expected


def test_a_summary_is_a_few_of_the_sentences_in_their_order():
    summary = sentences(summarise(WINTER))
    assert len(summary) == 3
    assert summary == [sentence for sentence in sentences(WINTER) if sentence in summary]
    assert any("delay" in sentence for sentence in summary)


def test_keywords_are_telling_words_and_phrases_as_written():
    text = "Wind gusts closed the runway. People said that wind gusts are common. The runway opened in time."
    assert set(keywords(text)[:2]) == {"runway", "wind gusts"}
    assert not {"people", "said", "time", "the"} & set(keywords(text))


def test_the_little_words_of_another_language_are_no_keywords():
    text = (
        "Der Umsatz ist mit der Nachfrage gestiegen, und der Umsatz wird auch nicht sinken, wenn sie bleibt."
    )
    assert keywords(text)[0] == "umsatz"
    assert not {"der", "und", "ist", "nicht"} & set(keywords(text))


def test_any_text_is_analysed():
    print("seed", seed := random.randrange(2**32))
    rng = random.Random(seed)
    bits = [
        *" \n\t.!?_`'-|#\0İßǅ\u0301\u200b。ก١😀",
        "\n\n",
        "flights ",
        "dep_delay",
        "東京",
        "A" * 600,
        "of ",
    ]
    texts = ["", *("".join(rng.choices(bits, k=rng.randrange(60))) for _ in range(200))]
    for text, mentions in zip(texts, Classifier(FLIGHTS + COMPANY).mentions(texts), strict=True):
        found = sentences(text)
        assert all(0 < len(sentence) <= LONGEST_SENTENCE for sentence in found)
        assert all(mention.sentences and set(mention.sentences) <= set(found) for mention in mentions)
        assert len(summarise(text)) <= MOST_CHARACTERS
        assert len(set(keywords(text))) == len(keywords(text))
    bags = list(filter(None, map(bag_of, texts)))
    for size in (1, 2, 5, len(bags)):
        model = fitted(bags[:size], size, None)
        assert all(model.topics(bag)[0].label for bag in bags[:size])
