"""How each family of models is told what to translate from and into."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from beamkit.errors import UnsupportedError
from beamkit.models.info import ModelInfo
from beamkit.params import BeamParams
from beamkit.tasks.base import PLACE
from beamkit.text.languages import Language

_CHAT_TEMPLATE = (
    "Translate the following text from {source} to {target}. "
    "Reply with the translation only.\n\n{text}"
)
_OWN_PROMPT = "If it needs a prompt of its own, pass --template 'Translate to {target}: {text}'."
_MBART_CODE = re.compile(r"[a-z]{2}_[A-Z]{2}")
_NLLB_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


class PairPrompt(NamedTuple):
    template: str = PLACE
    chat: bool = False
    source_code: str | None = None
    params: BeamParams = BeamParams()


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:40]) + (f" and {len(ordered) - 40} more" if len(ordered) > 40 else "")


def _pick(info: ModelInfo, language: Language, codes: Collection[str], side: str) -> str:
    if (code := language.among(codes)) is None:
        raise UnsupportedError(
            f"{info.name} does not translate {side} {language.name}, only {side} {_listed(codes)}. "
            "Pass another --model."
        )
    return code


def _t5(info: ModelInfo, source: Language, target: Language) -> PairPrompt:
    tasks = getattr(info.config, "task_specific_params", None) or {}
    pairs = {
        (match[1], match[2]): settings.get("prefix", "")
        for name, settings in tasks.items()
        if (match := re.fullmatch(r"translation_(\w+?)_to_(\w+)", name))
    }
    for (origin, into), prefix in pairs.items():
        if source.among([origin]) and target.among([into]):
            return PairPrompt(prefix + PLACE)
    if tags := {
        m[1] for name in info.tokenizer.get_vocab() if (m := re.fullmatch(r"<2(\w+)>", name))
    }:
        return PairPrompt(f"<2{_pick(info, target, tags, 'into')}> {PLACE}")  # as in MADLAD-400
    known = _listed(f"{origin}-{into}" for origin, into in pairs)
    raise UnsupportedError(
        f"{info.name} does not translate {source.name} to {target.name}"
        + (f", only {known}." if pairs else ": it declares no language pair.")
        + f" Pass another --model. {_OWN_PROMPT}"
    )


def _check_declared(info: ModelInfo, language: Language, declared: str | None, side: str) -> None:
    """A Marian model may declare a group of languages, such as `gem`, which cannot be checked."""
    codes = declared.split("+") if declared else []
    if codes and all(Language.of_model(code) for code in codes):
        _pick(info, language, codes, side)


def _marian(info: ModelInfo, source: Language, target: Language) -> PairPrompt:
    tokenizer = info.tokenizer
    _check_declared(info, source, getattr(tokenizer, "source_lang", None), "from")
    if tags := {m[1] for name in tokenizer.get_vocab() if (m := re.fullmatch(r">>(\w+)<<", name))}:
        return PairPrompt(f">>{_pick(info, target, tags, 'into')}<< {PLACE}")
    _check_declared(info, target, getattr(tokenizer, "target_lang", None), "into")
    return PairPrompt()


def _language_tokens(tokenizer: Any) -> dict[str, int]:
    if hasattr(tokenizer, "get_lang_id"):  # M2M100 writes `de` as `__de__`
        return dict(tokenizer.lang_code_to_id)
    return {
        name: token
        for name, token in tokenizer.get_vocab().items()
        if _MBART_CODE.fullmatch(name) or _NLLB_CODE.fullmatch(name)
    }


def _coded(info: ModelInfo, source: Language, target: Language) -> PairPrompt:
    """mBART, M2M100 and NLLB: a code in the source, and one that opens the target."""
    tokens = _language_tokens(info.tokenizer)
    if not tokens or not hasattr(info.tokenizer, "src_lang"):
        raise UnsupportedError(f"The tokenizer of {info.name} has no language codes. {_OWN_PROMPT}")
    source_code = _pick(info, source, tokens, "from")
    # The first mBART starts the decoder on the code. The others force it after their EOS.
    first_mbart = type(info.tokenizer).__name__.removesuffix("Fast") == "MBartTokenizer"
    setting = "decoder_start_token_id" if first_mbart else "forced_bos_token_id"
    # A checkpoint that was trained for one target names it in its generation config.
    fixed = [code for code, token in tokens.items() if token == info.generation.get(setting)]
    opening: dict[str, Any] = {setting: tokens[_pick(info, target, fixed or tokens, "into")]}
    return PairPrompt(source_code=source_code, params=BeamParams(**opening))


def _named(template: str, source: Language, target: Language) -> str:
    return template.replace("{source}", source.name).replace("{target}", target.name)


def pair_prompt(
    info: ModelInfo, source: Language, target: Language, template: str | None
) -> PairPrompt:
    """Raises UnsupportedError for a pair that the model lacks. A template overrides the prefix."""
    tokenizer = info.need_tokenizer()
    chat = info.has_chat_template and not info.is_encoder_decoder
    coded = info.family in ("mbart", "m2m_100")
    if template is not None:
        base = (
            _coded(info, source, target) if coded and _language_tokens(tokenizer) else PairPrompt()
        )
        return base._replace(template=_named(template, source, target), chat=chat)
    if chat:
        return PairPrompt(_named(_CHAT_TEMPLATE, source, target), chat=True)
    if coded:
        return _coded(info, source, target)
    if info.family == "marian":
        return _marian(info, source, target)
    if info.family in ("t5", "mt5", "umt5"):
        return _t5(info, source, target)
    raise UnsupportedError(
        f"{info.name} is neither a translation model nor an instruction model, so it cannot be "
        f"told its languages. Pass another --model. {_OWN_PROMPT}"
    )
