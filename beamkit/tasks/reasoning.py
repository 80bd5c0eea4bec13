"""Searching with a chat model that may reason aloud, and keeping only its answers."""

from dataclasses import replace

from beamkit.errors import RowError
from beamkit.params import BeamParams, Constraints
from beamkit.tasks.chat import END_THINK, THINK, Chat, continuation
from beamkit.tasks.solver import Search, Searching, hypotheses
from beamkit.types import Hypothesis


def _end_token(chat: Chat) -> int | None:
    tokens = chat.info.encode(END_THINK, special_tokens=False)
    return tokens[0] if len(tokens) == 1 else None


def _answer(chat: Chat, one: Hypothesis) -> Hypothesis | None:
    """None if the reasoning never ends. The tokens and the score stay those of the whole text."""
    text, tokenizer = one.text, chat.info.light_tokenizer
    if END_THINK not in text:  # decoding leaves the tags out where they are special tokens
        spelled = tokenizer.decode(one.token_ids, skip_special_tokens=False)
        if (end := _end_token(chat)) in one.token_ids:
            after = one.token_ids[one.token_ids.index(end) + 1 :]
            return replace(one, text=tokenizer.decode(after, skip_special_tokens=True).lstrip())
        return None if chat.opens_reasoning or spelled.lstrip().startswith(THINK) else one
    if chat.thinks or text.lstrip().startswith(THINK):
        return replace(one, text=text.partition(END_THINK)[2].lstrip())
    return one


def reason_first(
    chat: Chat, search: Search, opening: str = ""
) -> Searching[tuple[Search, list[str]]]:
    """The search with the best reasoning added to its prompt, and a flag if that was cut off.

    Constraints and a prefix are for the answer, so the reasoning has a search of its own.
    """
    info, end = chat.info, _end_token(chat)
    prompt = (*search.prompt, *([] if chat.opens_reasoning else continuation(info, f"{THINK}\n")))
    asked = search.params
    free = BeamParams(
        beam_width=1,
        max_tokens=asked.max_tokens,
        eos_token_ids=None if end is None else [end],
        constraints=Constraints(stop=[END_THINK] if end is None else []),
    )
    (result,) = yield [Search(prompt, free, search.shared_tokens)]
    best = hypotheses(result)[0]
    prompt += tuple(continuation(info, f"{best.text.strip()}\n{END_THINK}\n\n{opening}"))
    return search._replace(prompt=prompt), ["cut_off"] * (best.finish_reason == "length")


def answers(chat: Chat | None, search: Search) -> Searching[tuple[list[Hypothesis], list[str]]]:
    """A search's hypotheses without their reasoning, and flags."""
    params, flags = search.params, list[str]()
    if apart := bool(chat and chat.thinks and (params.constraints or params.prefix)):
        assert chat is not None
        search, flags = yield from reason_first(chat, search)
    (result,) = yield [search]
    found = hypotheses(result)
    if chat is None or not chat.can_think or apart or params.constraints.structured:
        return found, flags
    if not (found := [answer for one in found if (answer := _answer(chat, one))]):
        raise RowError("The model was still reasoning when its text ended. Raise --max-tokens.")
    return found, flags
