"""Small real tokenizers of each kind, trained on the spot."""

import io
import json
from pathlib import Path

import sentencepiece
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

SAMPLES = Path(__file__).parents[2] / "recipes" / "samples"
CORPUS = [
    *(SAMPLES / "news.en").read_text().splitlines(),
    *(SAMPLES / "news.de").read_text().splitlines(),
    "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789 {}[]:,\"'-_()*=<>.!?%/",
]
CHAT = (
    "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)


def byte_level(size=380, chat=True, bracketed=False):
    """Ids 0 to 2 are <s>, <pad> and </s>, as in BART."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(CORPUS, trainer)
    if bracketed:
        backend.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
        )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", pad_token="<pad>", eos_token="</s>"
    )
    tokenizer.chat_template = CHAT if chat else None
    return tokenizer


def _pieces(folder):
    """A SentencePiece model in `folder`, and its pieces behind <s>, <pad>, </s> and <unk>."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        vocab_size=200,
        character_coverage=1.0,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pieces.spm").write_bytes(model.getvalue())
    spm = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    own = [(spm.id_to_piece(i), spm.get_score(i)) for i in range(3, spm.vocab_size())]
    return str(folder / "pieces.spm"), [(n, 0.0) for n in ("<s>", "<pad>", "</s>", "<unk>")] + own


def _vocab_file(folder, names):
    (folder / "pieces.json").write_text(json.dumps({name: i for i, name in enumerate(names)}))
    return str(folder / "pieces.json")


def marian(folder, source="en", target="de", tags=()):
    spm, pieces = _pieces(folder)
    vocab = _vocab_file(folder, [name for name, _ in pieces] + [f">>{tag}<<" for tag in tags])
    return transformers.MarianTokenizer(spm, spm, vocab, source_lang=source, target_lang=target)


def m2m100(folder):
    spm, pieces = _pieces(folder)
    return transformers.M2M100Tokenizer(_vocab_file(folder, [name for name, _ in pieces]), spm)


def mbart(folder):
    return transformers.MBartTokenizer(vocab=_pieces(folder)[1])


def mbart50(folder):
    return transformers.MBart50Tokenizer(vocab=_pieces(folder)[1])


def nllb(folder):
    names = [name for name, _ in _pieces(folder)[1]]
    return transformers.NllbTokenizer(vocab={name: i for i, name in enumerate(names)}, merges=[])
