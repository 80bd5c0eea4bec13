"""A model without its weights: enough to build prompts and check settings for any engine."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pydantic
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from transformers.utils import cached_file, logging

from beamkit.constraints.guide import GuideCompiler
from beamkit.constraints.vocabulary import Vocabulary
from beamkit.errors import ModelError, RowError, UsageError, first_line
from beamkit.models.diagnosis import diagnose

_TOKENIZER_FILES = ("tokenizer*.json", "vocab.*", "*.model", "*.spm")
# transformers writes an enormous number for a tokenizer that has no limit.
_NO_LIMIT = 10**9
# transformers takes any value for these, and a wrong one would fail in the middle of a search.
_GENERATION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("num_beams", "no_repeat_ngram_size", "forced_bos_token_id"), int),
    **dict.fromkeys(("max_length", "min_length", "max_new_tokens", "min_new_tokens"), int),
    **dict.fromkeys(("length_penalty", "repetition_penalty"), float),
    **dict.fromkeys(("eos_token_id", "forced_eos_token_id"), int | list[int]),
}


@dataclass(frozen=True, eq=False)
class ModelInfo:
    """`tokenizer` is None for a folder that has none; its prompts must then be token ids."""

    name: str
    config: Any
    generation: dict[str, Any]
    tokenizer: Any
    revision: str | None = None
    # Set by an engine that was started with a shorter context than the model's own.
    context_cap: int | None = None

    @property
    def family(self) -> str:
        return str(self.config.model_type)

    @cached_property
    def is_encoder_decoder(self) -> bool:
        return bool(getattr(self.config, "is_encoder_decoder", False))

    @cached_property
    def _text_config(self) -> Any:
        return self.config if self.is_encoder_decoder else self.config.get_text_config()

    @cached_property
    def input_vocab_size(self) -> int:
        return int(self._text_config.vocab_size)

    @cached_property
    def vocab_size(self) -> int:
        if not getattr(self.config, "share_encoder_decoder_embeddings", True):
            return int(self.config.decoder_vocab_size)
        return self.input_vocab_size

    @cached_property
    def context_length(self) -> int | None:
        """How many tokens the decoder can hold, its prompt included. T5 has no such limit."""
        own = getattr(self._text_config, "max_position_embeddings", None)
        return min(filter(None, (own, self.context_cap)), default=None)

    @property
    def source_length(self) -> int | None:
        """How many tokens the encoder takes. For T5, the length that it was trained on."""
        positions = getattr(self.config, "max_position_embeddings", None)
        declared = getattr(self.tokenizer, "model_max_length", _NO_LIMIT)
        trained = declared if declared < _NO_LIMIT else getattr(self.config, "n_positions", None)
        return positions or trained

    @property
    def has_chat_template(self) -> bool:
        return bool(getattr(self.tokenizer, "chat_template", None))

    def need_tokenizer(self) -> Any:
        if self.tokenizer is None:
            raise ModelError(
                f"{self.name} has no tokenizer, so it takes token ids only. Save the tokenizer "
                "into that folder to work with text."
            )
        return self.tokenizer

    def encode(self, text: str, special_tokens: bool = True, limit: int | None = None) -> list[int]:
        """Tokenize a prompt. With `limit`, its end is cut off and its special tokens are kept."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise RowError(f"The text is not valid Unicode: {error.reason}.") from error
        encoded = self.need_tokenizer()(
            text,
            add_special_tokens=special_tokens,
            truncation=limit is not None,
            max_length=limit,
            verbose=False,
        )
        return list(encoded["input_ids"])

    @cached_property
    def guides(self) -> GuideCompiler:
        return GuideCompiler(Vocabulary(self.need_tokenizer(), self.vocab_size))


@contextlib.contextmanager
def loading(what: str, remedy: str | None = None) -> Iterator[None]:
    """Silence transformers' own reports, and turn its many exception types into one.

    Without a remedy, `what` is a model's name, and the cause is looked for.
    """
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        if remedy is None:
            raise diagnose(what, error) from error
        raise ModelError(
            f"Cannot load {what}: {first_line(error).rstrip('.')}. {remedy}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def generation_settings(config: Any) -> dict[str, Any]:
    return {key: value for key, value in config.to_dict().items() if value is not None}


def _generation_config(name: str, revision: str | None) -> Any:
    try:
        cached_file(name, "generation_config.json", revision=revision)
    except OSError:  # older models keep these settings in config.json
        return GenerationConfig.from_pretrained(
            name, "config.json", revision=revision, _from_model_config=True
        )
    with loading(f"the generation_config.json of {name!r}", "Mend that file, or remove it."):
        config = GenerationConfig.from_pretrained(name, revision=revision)
        for key, kind in _GENERATION_TYPES.items():
            try:
                pydantic.TypeAdapter(kind | None).validate_python(getattr(config, key), strict=True)
            except ValueError:
                raise ValueError(f"{key} cannot be {getattr(config, key)!r:.40}") from None
        return config


def load_info(name: str, revision: str | None = None) -> ModelInfo:
    if revision is not None and Path(name).is_dir():
        raise UsageError(f"{name} is a folder, which has no revisions. Leave out --revision.")
    with loading(name):
        config = AutoConfig.from_pretrained(name, revision=revision)
        generation = _generation_config(name, revision)
        folder, tokenizer, commit = Path(name), None, None
        # Given no files, transformers would make up a tokenizer with an empty vocabulary.
        if not folder.is_dir() or any(any(folder.glob(files)) for files in _TOKENIZER_FILES):
            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
            tokenizer.truncation_side = "right"
        if not folder.is_dir():
            commit = Path(cached_file(name, "config.json", revision=revision)).parent.name
    return ModelInfo(name, config, generation_settings(generation), tokenizer, commit)
