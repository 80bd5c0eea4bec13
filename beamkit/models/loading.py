"""Reading a model's config, generation settings and tokenizer through transformers."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from transformers.utils import cached_file, logging

from beamkit.errors import ModelError, first_line
from beamkit.models.diagnosis import diagnose

_TOKENIZER_FILES = ("tokenizer*.json", "vocab.*", "*.model", "*.spm")
# transformers takes any value for these, and a wrong one would fail in the middle of a search.
_GENERATION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("num_beams", "no_repeat_ngram_size", "forced_bos_token_id"), int),
    **dict.fromkeys(("max_length", "min_length", "max_new_tokens", "min_new_tokens"), int),
    **dict.fromkeys(("length_penalty", "repetition_penalty"), float),
    **dict.fromkeys(("eos_token_id", "forced_eos_token_id"), int | list[int]),
}


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' own reports."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextlib.contextmanager
def loading(what: str, remedy: str | None = None) -> Iterator[None]:
    """Load `quietly`, and turn transformers' many exception types into one.

    Without a remedy, `what` is a model's name, and the cause is looked for.
    """
    try:
        with quietly():
            yield
    except ModelError:
        raise
    except Exception as error:
        if remedy is None:
            raise diagnose(what, error) from error
        raise ModelError(
            f"Cannot load {what}: {first_line(error).rstrip('.')}. {remedy}"
        ) from error


def read_generation_config(name: str, revision: str | None) -> Any:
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


def read_config(name: str, revision: str | None, offline: bool = False) -> Any:
    return AutoConfig.from_pretrained(name, revision=revision, local_files_only=offline)


def read_tokenizer(name: str, revision: str | None, offline: bool = False) -> Any:
    """None for a folder that has none."""
    # Given no files, transformers would make up a tokenizer with an empty vocabulary.
    if (folder := Path(name)).is_dir() and not any(any(folder.glob(f)) for f in _TOKENIZER_FILES):
        return None
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, local_files_only=offline)
    tokenizer.truncation_side = "right"
    return tokenizer


def snapshot_of(name: str, revision: str | None) -> Path:
    """The folder of a hub's model on this machine. Its name is the commit."""
    return Path(cached_file(name, "config.json", revision=revision)).parent
