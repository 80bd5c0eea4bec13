"""Driving searches through an offline `LLM`."""

import uuid
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

from beamkit.engines.vllm import wire
from beamkit.engines.vllm.inputs import engine_input, sampling_params, scoring_input
from beamkit.errors import RowError, first_line
from beamkit.models.info import ModelInfo
from beamkit.models.settings import ResolvedRequest
from beamkit.models.targets import GivenText
from beamkit.search.trellis import Path

# A longer list of choices goes to the workers once, and not with every request.
_INLINE_CHOICES = 256


class Submission(NamedTuple):
    id: int
    resolved: ResolvedRequest | GivenText | RowError
    lora: Any = None
    priority: int = 0
    cache_salt: str | None = None


class _Catalogues:
    """The long lists of choices that requests in flight refer to."""

    def __init__(self, llm: Any):
        self._llm = llm
        self._names: dict[Sequence[str], str] = {}

    def name(self, choices: Sequence[str] | None) -> str | None:
        if choices is None or len(choices) <= _INLINE_CHOICES:
            return None
        if choices not in self._names:
            name = self._names[choices] = uuid.uuid4().hex
            self._llm.collective_rpc("beamkit_hold_choices", args=(name, list(choices)))
        return self._names[choices]

    def keep_only(self, searches: Iterable[ResolvedRequest | GivenText]) -> None:
        if not self._names:
            return
        wanted = {
            one.spec.constraints.choices for one in searches if isinstance(one, ResolvedRequest)
        }
        for choices in [choices for choices in self._names if choices not in wanted]:
            self._llm.collective_rpc("beamkit_hold_choices", args=(self._names.pop(choices), None))


def _answer(asked: ResolvedRequest | GivenText, output: Any) -> list[Path] | RowError:
    try:
        if isinstance(asked, ResolvedRequest):
            return wire.decode_answer(output)
        logprobs = wire.decode_logprobs(output, asked.target)
    except RowError as error:
        return error
    return [Path(sum(logprobs), sum(logprobs), list(asked.target), logprobs)]


def search(
    llm: Any, info: ModelInfo, submissions: Iterable[Submission | None], limit: int
) -> Generator[tuple[Submission, list[Path] | RowError], None, None]:
    """Yield each submission with its n-best list as it finishes, with at most `limit` in flight.

    A given text's list is that text alone. A `None` says that no other is waiting yet.
    """
    engine, catalogues = llm.llm_engine, _Catalogues(llm)
    stream, ended = iter(submissions), False
    flying: dict[str, tuple[Submission, ResolvedRequest | GivenText]] = {}
    try:
        while True:
            while len(flying) < limit:
                try:
                    submission = next(stream)
                except StopIteration:
                    submission, ended = None, True
                if submission is None:
                    break
                if isinstance(resolved := submission.resolved, RowError):
                    yield submission, resolved
                    continue
                name = f"beam-{uuid.uuid4().hex}"
                if isinstance(resolved, GivenText):
                    prompt, params = scoring_input(info, resolved)
                else:
                    catalogue = catalogues.name(resolved.spec.constraints.choices)
                    params = sampling_params(resolved.spec, catalogue)
                    prompt = engine_input(info, resolved, submission.cache_salt)
                try:
                    engine.add_request(
                        name,
                        prompt,
                        params,
                        lora_request=submission.lora,
                        priority=submission.priority,
                    )
                except ValueError as error:
                    yield submission, RowError(f"vLLM refused the request: {first_line(error)}")
                else:
                    flying[name] = submission, resolved
            catalogues.keep_only(resolved for _, resolved in flying.values())
            if ended and not flying:
                return
            for output in engine.step() if flying else ():
                if output.finished and output.request_id in flying:
                    submission, asked = flying.pop(output.request_id)
                    yield submission, _answer(asked, output)
    finally:
        if flying:
            engine.abort_request(list(flying))
            catalogues.keep_only(())
