import io
import json
import random
import subprocess
import sys

import pytest
import sentencepiece
import transformers

from beamkit.models.info import load_info
from beamkit.models.marian_tokenizer import LightMarianTokenizer, describe_marian
from tests.support.tokenizers import CORPUS, SAMPLES, marian

AWKWARD = [
    *("", " ", "\n", "▁", "</s>", "<unk><pad>", "<", "</s", ">>", "<<", ">>fr<<", ">>xx<<", "<b>"),
    *("Ünï", "ﬁ", "２", "🙂", "字", "\u00a0", "\u200b", "\0", " .", " n't", "ß", "ü"),
]


def two_sided(folder, separate=False, **options):
    """As opus-mt is: each side has a model, and the ids are neither's own."""
    sides = []
    for language in ("en", "de"):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            input=SAMPLES / f"news.{language}",
            model_writer=model,
            vocab_size=150,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        (folder / f"{language}.spm").write_bytes(model.getvalue())
        pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        sides.append({pieces.id_to_piece(at) for at in range(3, pieces.vocab_size())})
    for name, own in zip("ab", sides if separate else [sides[0] | sides[1]] * 2, strict=True):
        names = ["</s>", "<unk>", "<pad>", ">>fr<<", *sorted(own)]
        (folder / f"{name}.json").write_text(json.dumps({one: at for at, one in enumerate(names)}))
    files = [str(folder / name) for name in ("en.spm", "de.spm", "a.json", "b.json")]
    return transformers.MarianTokenizer(*files, separate_vocabs=separate, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: marian(folder, tags=["fr"]),
        two_sided,
        lambda folder: two_sided(folder, separate=True),
        lambda folder: two_sided(folder, clean_up_tokenization_spaces=True),
        lambda folder: two_sided(folder, extra_special_tokens=["<b>"]),
    ],
)
def test_it_equals_transformers(make, tmp_path):
    full, draw = make(tmp_path), random.Random(1)
    light = LightMarianTokenizer(*json.loads(json.dumps(describe_marian(full))))
    parts = [*AWKWARD, *" ".join(CORPUS[:3]).split(), *[" "] * 20]
    texts = [*CORPUS, *AWKWARD, *("".join(draw.choices(parts, k=6)) for _ in range(500))]
    for side in ("text", "text_target"):
        for special in (False, True):
            expected = full(**{side: texts}, add_special_tokens=special)["input_ids"]
            assert light(**{side: texts}, add_special_tokens=special)["input_ids"] == expected
    assert light(text_target="")["input_ids"] == [full.eos_token_id]
    ids = [*light.get_tgt_vocab().values(), *full.all_special_ids * 5]
    for tokens in [*expected, *(draw.choices(ids, k=draw.randrange(9)) for _ in range(500))]:
        for skip in (False, True):
            assert light.decode(tokens, skip) == full.decode(tokens, skip_special_tokens=skip)
    assert light.get_vocab() == full.get_vocab()


def test_what_it_cannot_match_is_left_to_transformers(tmp_path):
    full = marian(tmp_path)
    full.add_tokens([transformers.AddedToken("<b>", lstrip=True)])
    assert describe_marian(full) is None
    full = marian(tmp_path)
    full.prepare_for_tokenization = lambda text, **_: (text.lower(), {})
    assert describe_marian(full) is None


def test_a_warm_start_translates_without_transformers(marian_model):
    assert isinstance(load_info(marian_model[0]).light_tokenizer, LightMarianTokenizer)
    script = (
        "import sys, beamkit\n"
        "from beamkit.models.info import load_info\n"
        "from beamkit.tasks.translate import Translate\n"
        "solver = Translate('en', 'de').solver(load_info(sys.argv[1]), beamkit.BeamParams())\n"
        "assert next(solver.solve({'text': 'The city.'}))\n"
        "assert not {'torch', 'transformers'} & sys.modules.keys()\n"
    )
    subprocess.run([sys.executable, "-c", script, marian_model[0]], check=True)
