from tests.support import SMOLLM, python

THREADS_IN_A_WORKER = f"""
import os, numpy
from converters.pipeline.executors.local import local_executor

def threads():
    import tokenizers
    tokenizer = tokenizers.Tokenizer.from_pretrained({SMOLLM!r})
    before = len(os.listdir("/proc/self/task"))
    tokenizer.encode_batch(["some text " * 99] * 999)
    numpy.ones((300, 300)) @ numpy.ones((300, 300))
    return len(os.listdir("/proc/self/task")) - before, os.environ["RAYON_NUM_THREADS"]

with local_executor(2) as executor:
    print(*executor.map([threads]))
"""


def test_the_default_worker_count_follows_cpu_affinity():
    script = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from converters.pipeline.executors.local import default_workers; print(default_workers())"
    )
    assert python("-c", script).stdout == "1\n"


def test_workers_start_no_thread_pools_even_if_the_host_asks_for_many():
    many = {"RAYON_NUM_THREADS": "192", "OMP_NUM_THREADS": "192", "TOKENIZERS_PARALLELISM": "true"}
    result = python("-c", THREADS_IN_A_WORKER, env=many)
    assert result.stdout == "(0, '1')\n", result.stderr
