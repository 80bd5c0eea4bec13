"""The least that a script must do to translate a file with CTranslate2, at its best settings.

python -m eval.benchmark.ctranslate2_job INPUT OUTPUT ROWS DTYPE
"""

import sys
from pathlib import Path

from eval.benchmark import contenders
from eval.benchmark.workloads import WORKLOADS, Inputs

source, target, rows, dtype = sys.argv[1:]
workload = WORKLOADS["t5" if dtype == "float32" else "t5-int8"]
choices = workload.contenders["ctranslate2" if dtype == "float32" else "ctranslate2-int8"]
options = {name: values[0] for name, values in choices.items()}
if rows == "1":
    options["workers"] = 1
tokenizer = contenders.ctranslate2_tokenizer(workload.model)
lines = Path(source).read_text("utf-8").split("\n")[: int(rows)]
encoded = tokenizer.encode_batch([f"translate English to German: {line}" for line in lines])
inputs = Inputs([one.ids for one in encoded])
decode = contenders.load(
    "ctranslate2", workload.model, inputs, workload.settings, tokenizer=tokenizer, **options
)
Path(target).write_text("\n".join(tokenizer.decode_batch(decode())) + "\n", "utf-8")
