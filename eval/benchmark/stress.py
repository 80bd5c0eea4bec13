"""`beamkit stress` with its defaults, against `beamkit serve` on a tiny random Llama.

python -m eval.benchmark.stress
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import real_vllm
from tests.support.models import tiny_model
from tests.support.tokenizers import byte_level

real_vllm.set_environment()
with tempfile.TemporaryDirectory() as folder:
    tiny_model("llama", folder, byte_level())
    command = "beamkit", "serve", folder, "--max-num-seqs", "256"
    with real_vllm.server(Path(folder) / "log", *command) as url:
        sys.exit(subprocess.call([sys.executable, "-m", "beamkit", "stress", "--base-url", url]))
