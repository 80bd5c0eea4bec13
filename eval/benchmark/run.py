"""beamkit's embedded engine against transformers and CTranslate2, on the CPU, in one go.

    python -m eval.benchmark.run DATA [WORKLOAD ...]

DATA holds wmt14/newstest2014.{en,de}, cnndm/articles.jsonl and spider/. The contenders take turns,
each time in a new process. Loading and tokenizing are not timed.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from eval.benchmark.workloads import WORKLOADS


def measure(arguments, name, contender, options):
    import sacrebleu
    import transformers

    from eval.benchmark import contenders

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    workload = WORKLOADS[name]
    tokenizer = transformers.AutoTokenizer.from_pretrained(workload.model)
    inputs = workload.read(arguments.data, tokenizer, arguments.rows or workload.rows)
    settings = dict(workload.settings)
    if "eos_token_ids" in settings:
        settings["eos_token_ids"] = tokenizer.convert_tokens_to_ids(settings["eos_token_ids"])
    decode = contenders.load(contender, workload.model, tokenizer, inputs, settings, **options)
    started = time.perf_counter()
    outputs = decode()
    seconds = round(time.perf_counter() - started, 2)
    texts = [text.strip() for text in tokenizer.batch_decode(outputs, skip_special_tokens=True)]
    return {
        "options": options,
        "seconds": [seconds],
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "bleu": inputs.references and sacrebleu.corpus_bleu(texts, [inputs.references]).score,
        "texts": texts,
    }


def apart(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, *arguments).result()


def best_options(arguments, name, contender, choices):
    """With --tune, one setting after another takes whichever of its values is fastest."""
    best = {option: values[0] for option, values in choices.items()}
    others = [(option, value) for option, values in choices.items() for value in values[1:]]

    def timed(options):
        (seconds,) = apart(arguments, name, contender, options)["seconds"]
        print(f"  {contender} {options}: {seconds} s", flush=True)
        return seconds

    if arguments.tune and others:
        least = timed(best)
        for option, value in others:
            if (seconds := timed(trial := best | {option: value})) < least:
                least, best = seconds, trial
    return best


def compare(arguments, name):
    chosen = {
        contender: best_options(arguments, name, contender, choices)
        for contender, choices in WORKLOADS[name].contenders.items()
        if contender in (arguments.only or [contender])
    }
    found = {}
    for _ in range(arguments.repeats):
        for contender, options in chosen.items():
            own = apart(arguments, name, contender, options)
            earlier = found[contender]["seconds"] if contender in found else []
            found[contender] = own | {"seconds": earlier + own["seconds"]}
    return found


def describe(contender, own, ours):
    median, base = statistics.median(own["seconds"]), statistics.median(ours["seconds"])
    same = sum(a == b for a, b in zip(own["texts"], ours["texts"], strict=True))
    bleu = f"  BLEU {own['bleu']:.2f}" if own["bleu"] is not None else ""
    return (
        f"  {contender:20}{median:7.1f} s {median / base:5.2f}x  same text {same}/"
        f"{len(own['texts'])}{bleu}  peak {own['peak_gb']:.2f} GB  "
        f"{own['seconds']} {own['options'] or ''}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, help="instead of the workload's own number")
    parser.add_argument("--only", nargs="+", help="run these contenders alone")
    parser.add_argument("--tune", action="store_true", help="find the peers' best settings first")
    parser.add_argument("--json", type=Path, help="also write the figures and the texts here")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    everything = {}
    for name in arguments.workloads or WORKLOADS:
        print(f"{name}: {WORKLOADS[name].model}; ratios are to the first line", flush=True)
        found = everything[name] = compare(arguments, name)
        for contender, own in found.items():
            print(describe(contender, own, next(iter(found.values()))), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(everything, indent=1))


if __name__ == "__main__":
    main()
