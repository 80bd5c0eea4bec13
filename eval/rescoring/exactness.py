"""`rescore` against transformers, on real models: python -m eval.rescoring.exactness DATA."""

import argparse
from pathlib import Path

import torch
import transformers

import beamkit
from eval.rescoring.speed import MODEL, wmt14_pairs

MODELS = (MODEL, "facebook/bart-large-cnn", "HuggingFaceTB/SmolLM2-135M-Instruct")


@torch.inference_mode()
def expected(model, tokenizer, source, text):
    if model.config.is_encoder_decoder:
        pair = tokenizer(source, text_target=text, return_tensors="pt")
        logits, target = model(**pair).logits[0], pair["labels"][0]
    else:
        asked = [{"role": "user", "content": source}]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
        target = torch.tensor([*tokenizer.encode(text), tokenizer.eos_token_id])
        logits = model(torch.tensor([prompt + target.tolist()])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(1).gather(1, target[:, None])[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=20)
    parser.add_argument("--model", nargs="+", default=MODELS)
    given = parser.parse_args()
    pairs = wmt14_pairs(given.data, given.rows)
    for name in given.model:
        chat = not transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        rows = [{"text": en, "de": de} for en, de in pairs]
        found = beamkit.rescore(rows, model=name, target_column="de", chat=chat, device="cpu")
        kind = transformers.AutoModelForCausalLM if chat else transformers.AutoModelForSeq2SeqLM
        model = kind.from_pretrained(name, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        gaps = [
            torch.tensor(nbest[0]["token_logprobs"]) - expected(model, tokenizer, *pair)
            for nbest, pair in zip(found["nbest"], pairs, strict=True)
        ]
        token, text = max(gap.abs().max() for gap in gaps), max(gap.sum().abs() for gap in gaps)
        print(f"{name}: largest gap {token:.1e} for a token, {text:.1e} for a text.", flush=True)


if __name__ == "__main__":
    main()
