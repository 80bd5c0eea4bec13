"""The metrics for each kind of output, set up for the references' language."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from beamkit.errors import UsageError
from beamkit.metrics.exact import ExactMatch
from beamkit.metrics.metric import Metric, References
from beamkit.metrics.scripts import is_plain_latin, language_by_script
from beamkit.metrics.translation import TRANSLATION_METRICS, bleu_for, translation_metrics
from beamkit.text.languages import Language

KINDS = ("translation", "summary", "exact")


@dataclass(frozen=True)
class MetricChoice:
    """docs/scoring.md defines each field. What is None is taken from the references."""

    kind: str
    names: Sequence[str] = ()
    language: str | None = None
    tokenize: str | None = None
    lowercase: bool = False
    stem: bool | None = None
    split_sentences: bool = False

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise UsageError(f"The score must be one of {', '.join(KINDS)}; got {self.kind!r}.")

    def _language(self, references: References) -> str | None:
        if self.language is None:
            return language_by_script(references)
        return Language.parse(self.language).code

    def metrics(self, references: References) -> list[Metric]:
        language = self._language(references)
        if self.kind == "exact":
            return [ExactMatch(self.lowercase)]
        if self.kind == "translation":
            names = self.names or TRANSLATION_METRICS
            return translation_metrics(names, language, self.tokenize, self.lowercase)
        from beamkit.metrics.rouge import ROUGE_METRICS, Words, rouge_metrics  # slow to import

        english = language == "en" or (language is None and is_plain_latin(references))
        stem = language in (None, "en") if self.stem is None else self.stem
        words = Words(self.tokenize or ("ascii" if english else "unicode"), stem)
        split_in = (language or "en") if self.split_sentences else None
        return rouge_metrics(self.names or ROUGE_METRICS, words, split_in)

    def tokenizer(self, references: References) -> Callable[[str], Sequence[str]]:
        """BLEU's, for the words by which diversity is measured."""
        own = self.tokenize if self.kind == "translation" else None
        bleu = bleu_for(self._language(references), own, self.lowercase)
        return lambda text: bleu._preprocess_segment(text).split()
