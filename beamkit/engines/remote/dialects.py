"""How each kind of server is asked for the likeliest next tokens, and how it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from beamkit.engines.remote.tokens import TokenNames, by_bytes, by_id
from beamkit.errors import ModelError

IDS_FIELD = "return_tokens_as_token_ids"  # vLLM's extension
# How Ollama refuses a prompt of token ids.
OLLAMA_REFUSAL = "CompletionRequest.prompt of type string"


def _listed(choice: Any) -> list[Any] | None:
    """The likeliest tokens, if they come in the form that OpenAI has for chats."""
    content = (choice.get("logprobs") or {}).get("content")
    return list(content[0]["top_logprobs"]) if content else None


def _name(entry: Any) -> str:
    if "id" in entry:
        return by_id(entry["id"])
    return by_bytes(bytes(entry["bytes"])) if entry.get("bytes") else str(entry["token"])


@dataclass(frozen=True)
class Completions:
    """OpenAI's route. Reading an answer of another shape raises what Python would."""

    model: str
    route = "completions"

    def body(self, prompt: Sequence[int], count: int) -> dict[str, Any]:
        return {
            "model": self.model,
            "prompt": list(prompt),
            "max_tokens": 1,
            # Some servers report log-probabilities after the temperature; 1 leaves them alone.
            "temperature": 1,
            "logprobs": count,
            IDS_FIELD: True,
        }

    def logprobs(self, answer: Any) -> dict[str, Any]:
        """By the tokens' names."""
        choice = answer["choices"][0]
        if (entries := _listed(choice)) is not None:
            return {_name(entry): entry["logprob"] for entry in entries}
        return dict(((choice.get("logprobs") or {}).get("top_logprobs") or [None])[0] or {})

    def has_ended(self, answer: Any) -> bool:
        return bool(answer["choices"][0].get("finish_reason") == "stop")


@dataclass(frozen=True)
class LlamaCpp(Completions):
    """It fails, or sends no log-probabilities, when the token that it draws is half a character.

    So it is made to draw a whole one. Its log-probabilities are those before that bias.
    """

    names: TokenNames

    def body(self, prompt: Sequence[int], count: int) -> dict[str, Any]:
        return super().body(prompt, count) | {"logit_bias": {str(self.names.letter): 1000}}

    def logprobs(self, answer: Any) -> dict[str, Any]:
        entries = _listed(answer["choices"][0]) or []
        # A GGUF file and --model are named apart, so they may well be of different models.
        wrong = [one for one in entries if self.names.differs(one["id"], bytes(one["bytes"]))]
        if len(wrong) > 2:  # a converter may respell an odd one
            raise ModelError(
                f"The server's model has another vocabulary: its token {wrong[0]['id']} is "
                f"{wrong[0]['token']!r}. Pass --model with the checkpoint that it was made from."
            )
        return super().logprobs(answer)


@dataclass(frozen=True)
class Sglang(Completions):
    """Its own route gives ids. On OpenAI's, a token and that token after a space share a name."""

    route = "../generate"

    def body(self, prompt: Sequence[int], count: int) -> dict[str, Any]:
        adapter = self.model.partition(":")[2].strip()  # its way to name one is base:adapter
        return {
            "input_ids": list(prompt),
            "sampling_params": {"max_new_tokens": 1, "temperature": 1},
            "return_logprob": True,
            "top_logprobs_num": count,
            **({"lora_path": adapter} if adapter else {}),
        }

    def logprobs(self, answer: Any) -> dict[str, Any]:
        entries = answer["meta_info"]["output_top_logprobs"][0]
        return {by_id(token): logprob for logprob, token, *_ in entries if logprob is not None}

    def has_ended(self, answer: Any) -> bool:
        return False


def dialect_of(answer: Any, asked: Completions, names: TokenNames) -> Completions:
    """The one that suits the server that gave this answer on OpenAI's route."""
    choice = answer["choices"][0]
    if "timings" in answer:
        return LlamaCpp(asked.model, names)
    if "matched_stop" in choice or (choice.get("logprobs") or {}).get("text_offset") == [-1]:
        return Sglang(asked.model)
    return asked
