"""Prints how many seconds one kind of work took: `call COUNT`, `map COUNT` or `submitit COUNT`."""

import statistics
import sys
import time

POLL_SECONDS = 0.1


def square(number):
    return number * number


def seconds_of(work, expected):
    began = time.perf_counter()
    found = work()
    seconds = time.perf_counter() - began
    assert found == expected, found
    return seconds


def one_call():
    """With the making of the executor, and its shutdown."""
    with labq.Executor(labq.Client()) as pool:
        return pool.submit(square, 3).result()


def map_on_labq(count):
    with labq.Executor(labq.Client()) as pool:
        return list(pool.map(square, range(count)))


def map_on_slurm(count):
    executor = submitit.SlurmExecutor(folder="submitit")
    executor.update_parameters(time=5, cpus_per_task=1)
    jobs = executor.map_array(square, range(count))
    # `result` alone would look once a second, and ask sacct ever more rarely.
    for job in jobs:
        while not job.paths.result_pickle.exists() and not job.done():
            time.sleep(POLL_SECONDS)
    return [job.result() for job in jobs]


work, count = sys.argv[1], int(sys.argv[2])
if work == "submitit":
    import submitit
else:
    import labq
if work == "call":
    print(statistics.median(seconds_of(one_call, 9) for _ in range(count)))
else:
    run = map_on_slurm if work == "submitit" else map_on_labq
    print(seconds_of(lambda: run(count), [square(number) for number in range(count)]))
