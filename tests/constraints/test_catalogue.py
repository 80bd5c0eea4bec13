"""A catalogue that is tokenized word by word has the tokens that its tokenizer gives each text."""

import random
from itertools import groupby

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from beamkit.constraints.catalogue import END, tokenize_catalogue
from beamkit.constraints.vocabulary import Vocabulary
from beamkit.errors import UsageError
from tests.support.tokenizers import CORPUS, byte_level

WORDS = [*" ".join(CORPUS[:6]).split(), "it's", "3's", "x2", "1,5", "(7)", "Größe", "A-1"]


def across_words():
    """Its tokens span spaces, so no text can be tokenized in parts."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(CORPUS, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend)


def catalogue(odd):
    rng = random.Random(0)
    return [
        rng.choice([" "] * 30 + odd).join([*rng.sample(WORDS, rng.randint(0, 3)), str(number)])
        for number in range(10_000)
    ]


@pytest.mark.parametrize(
    ("load", "odd"),
    [
        (lambda: AutoTokenizer.from_pretrained("google-t5/t5-small"), ["-"]),
        (
            lambda: AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
            ["", "  ", "\n", "\t", " <", "\N{NO-BREAK SPACE}"],
        ),
        (byte_level, ["", "  "]),
        (across_words, []),
    ],
)
def test_each_text_has_its_own_tokens(load, odd):
    tokenizer, texts = load(), catalogue(odd)
    tokens = tokenize_catalogue(texts, Vocabulary(tokenizer, len(tokenizer))).tolist()
    found = [list(own) for is_end, own in groupby(tokens, END.__eq__) if not is_end]
    assert sorted(found) == sorted(tokenizer(texts, add_special_tokens=False)["input_ids"])


@pytest.mark.parametrize("unwritable", ["one {brace}", "ﬁne", "two  spaces"])
def test_one_text_that_cannot_be_written_is_found_among_many(unwritable):
    tokenizer, texts = AutoTokenizer.from_pretrained("google-t5/t5-small"), catalogue([])
    texts[4321] = unwritable
    with pytest.raises(UsageError, match="cannot write the choice") as refusal:
        tokenize_catalogue(texts, Vocabulary(tokenizer, len(tokenizer)))
    assert unwritable in str(refusal.value)
