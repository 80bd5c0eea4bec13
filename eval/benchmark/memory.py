"""Peak memory of `beamkit translate` on the t5 workload, at several numbers of rows.

python -m eval.benchmark.memory DATA 200 2000
"""

import os
import sys
import tempfile

data, *counts = sys.argv[1:]
options = "--from en --to de --model google-t5/t5-small --no-split --beam-width 4 --quiet"
options += " --length-penalty 1 --early-stopping --max-tokens 200"
for count in counts:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "beamkit", "translate", f"{data}/wmt14/newstest2014.en"]
        command += [*options.split(), "--limit", count, "-o", f"{folder}/out.txt"]
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    assert status == 0
    print(f"{count} rows: {usage.ru_maxrss / 2**20:.2f} GB", flush=True)
