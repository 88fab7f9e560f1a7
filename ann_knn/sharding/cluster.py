"""Which Dask worker runs each task, and what happens when that worker is lost.

A task is pinned to one worker, or Dask would steal it and every worker would come to load every
shard. Dask never moves a pinned task, so the caller watches the workers and submits it again.
Loose pins would not spare it that: once such a task has found no worker at all, the scheduler
offers it only to the address that it names.
"""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from ann_knn.collection.request import BuildRequest
from ann_knn.errors import AnnKnnError, InputError

LARGE_MESSAGE = 1_000_000  # bytes from which an array travels as data, and not inside a task
MAX_ATTEMPTS = 4  # at one call, while no other call finishes
POLL_INTERVAL = 0.25  # seconds, as are the timeouts
STALL_TIMEOUT = 5  # for a paused worker to resume
WORKER_TIMEOUT = 30  # for any worker to be running
SCHEDULER_TIMEOUT = 120  # for an answer from the scheduler

MEMORY_REMEDY = (
    "Give the workers more memory, or use more shards and workers. Dask counts mapped files "
    "against a worker's limit, and `dask worker --memory-limit 0` lifts it."
)
LOST = object()  # in place of the result of a task that must be submitted again


@dataclass(frozen=True)
class Call:
    """The arguments of one task, and the number of the shard that it works on."""

    shard: int
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Worker:
    """What the scheduler last heard of a worker."""

    threads: int
    status: str
    executing: bool

    @property
    def running(self) -> bool:
        """Whether it starts new tasks. One that is paused or retiring does not."""
        return self.status == "running"


@dataclass(frozen=True)
class Submission:
    """A call that was submitted to a worker, with Dask's futures for it and for its inputs."""

    address: str
    future: Any
    inputs: list[Any]
    outcome: Future[Any]


def run_on_any(client: Any, task: Callable[..., Any], calls: Sequence[Call]) -> list[Any]:
    """The results of `task(*arguments)`, each from the next worker that has a free thread."""
    return _Batch(client, task, calls, pinned=False).run()


def run_on_owners(client: Any, task: Callable[..., Any], calls: Sequence[Call]) -> list[Any]:
    """The results of `task(owned, *arguments)`, each from the worker that owns the call's shard.

    `owned` has the numbers of all that worker's shards.
    """
    return _Batch(client, task, calls, pinned=True).run()


def owners(shards: set[int], workers: dict[str, Worker]) -> dict[int, str]:
    """An address for each shard. Every caller deals them alike, so each is loaded only once."""
    addresses = sorted(workers)
    running = [address for address in addresses if workers[address].running]
    dealt = {shard: addresses[shard % len(addresses)] for shard in shards}
    # A pause may be short, so it moves only the shards of the paused worker.
    orphans = sorted(shard for shard in shards if not workers[dealt[shard]].running)
    for turn, shard in enumerate(orphans):
        dealt[shard] = running[turn % len(running)]
    return dealt


class _Batch:
    """Calls on their way to results. Each is known by its position in `calls`."""

    def __init__(
        self, client: Any, task: Callable[..., Any], calls: Sequence[Call], pinned: bool
    ) -> None:
        self.client = client
        self.task = task
        self.calls = calls
        self.pinned = pinned
        self.workers: dict[str, Worker] = {}
        self.attempts: dict[int, Submission] = {}
        self.results: dict[int, Any] = {}
        self.losses = Counter[int]()
        self.scattered: dict[int, Any] = {}  # Dask's futures, by the id of the argument
        self.stalled_since: dict[str, float] = {}

    def run(self) -> list[Any]:
        """Return the result of every call, in order."""
        if self.client.asynchronous:
            raise InputError("The Dask client is asynchronous. Give one that is not.")
        try:
            while len(self.results) < len(self.calls):
                self._poll_workers()
                self._abandon_stranded()
                if not self.attempts:
                    self._wait_for_a_worker()
                self._submit_waiting()
                self._collect()
        finally:
            for attempt in self.attempts.values():
                attempt.future.release()
            for future in self.scattered.values():
                future.release()
        return [self.results[position] for position in range(len(self.calls))]

    def _poll_workers(self) -> None:
        self.workers = _workers(self.client)
        now = time.monotonic()
        self.stalled_since = {
            address: self.stalled_since.get(address, now)
            for address, worker in self.workers.items()
            if not worker.running and not worker.executing
        }

    def _running(self) -> list[str]:
        return [address for address, worker in self.workers.items() if worker.running]

    def _wait_for_a_worker(self) -> None:
        if self._running():
            return
        deadline = time.monotonic() + WORKER_TIMEOUT
        demand = self.client.submit(int, pure=False)  # an adaptive cluster grows only for a task
        try:
            while not self._running():
                if time.monotonic() > deadline:
                    raise _no_worker(self.workers)
                time.sleep(POLL_INTERVAL)
                self._poll_workers()
        finally:
            demand.release()

    def _abandon_stranded(self) -> None:
        for position, attempt in list(self.attempts.items()):
            if not attempt.outcome.done() and self._is_stranded(attempt):
                self.attempts.pop(position).future.release()
                self._count_loss(position)

    def _is_stranded(self, attempt: Submission) -> bool:
        if attempt.address not in self.workers:
            return True
        if any(future.status != "finished" for future in attempt.inputs):
            return True
        since = self.stalled_since.get(attempt.address)
        return since is not None and time.monotonic() - since > STALL_TIMEOUT

    def _count_loss(self, position: int) -> None:
        self.losses[position] += 1
        if self.losses[position] >= MAX_ATTEMPTS:
            raise AnnKnnError(
                f"Workers died or were paused {MAX_ATTEMPTS} times over shard "
                f"{self.calls[position].shard}, most likely for lack of memory. {MEMORY_REMEDY}"
            )

    def _submit_waiting(self) -> None:
        waiting = [
            position
            for position in range(len(self.calls))
            if position not in self.results and position not in self.attempts
        ]
        if not waiting or not self._running():
            return
        if self.pinned:
            self._submit_to_owners(waiting)
        else:
            self._submit_to_free_threads(waiting)

    def _submit_to_owners(self, waiting: list[int]) -> None:
        owner = owners({call.shard for call in self.calls}, self.workers)
        owned: dict[str, set[int]] = {}
        for shard, address in owner.items():
            owned.setdefault(address, set()).add(shard)
        for position in waiting:
            call = self.calls[position]
            address = owner[call.shard]
            if not self._submit(position, address, (frozenset(owned[address]), *call.arguments)):
                return

    def _submit_to_free_threads(self, waiting: list[int]) -> None:
        """No call queues on a worker, where its rows would take up memory meanwhile."""
        busy = Counter(attempt.address for attempt in self.attempts.values())
        free = sorted(  # every worker's first thread, and then every second one
            (thread, address)
            for address in self._running()
            for thread in range(busy[address], self.workers[address].threads)
        )
        for position, (_, address) in zip(waiting, free, strict=False):
            if not self._submit(position, address, self.calls[position].arguments):
                return

    def _submit(self, position: int, address: str, arguments: tuple[Any, ...]) -> bool:
        """Whether it was submitted. If not, what is known of the workers is out of date."""
        try:
            sent = [self._sent(argument, address) for argument in arguments]
            key = f"ann-knn-{self.task.__name__}-{secrets.token_hex(8)}"
            future = self.client.submit(self.task, *sent, key=key, workers=[address])
        except (OSError, KeyError, CancelledError):  # the KeyError names a worker that has left
            self._count_loss(position)
            time.sleep(POLL_INTERVAL)
            return False
        inputs = [self.scattered[id(argument)] for argument in arguments if _is_large(argument)]
        # Only the client's event loop can wait for a result without blocking on it for ever.
        outcome = asyncio.run_coroutine_threadsafe(
            _outcome(self.client, future), self.client.loop.asyncio_loop
        )
        self.attempts[position] = Submission(address, future, inputs, outcome)
        return True

    def _sent(self, argument: Any, address: str) -> Any:
        """A small argument itself, or a future for a large one, which is sent only once."""
        if not _is_large(argument):
            return argument
        future = self.scattered.get(id(argument))
        if future is None or future.status != "finished":
            # Other workers fetch it from this one. A broadcast would keep retrying a dead worker.
            [future] = self.client.scatter(
                [argument], workers=[address], hash=False, timeout=STALL_TIMEOUT
            )
            self.scattered[id(argument)] = future
        return future

    def _collect(self) -> None:
        """Wait for outcomes until the workers are due to be polled, or one needs a new call."""
        deadline = time.monotonic() + POLL_INTERVAL
        while self.attempts and (left := deadline - time.monotonic()) > 0:
            outcomes = {attempt.outcome: position for position, attempt in self.attempts.items()}
            done, _ = wait(outcomes, left, FIRST_COMPLETED)
            for outcome in done:
                self._settle(outcomes[outcome])
            if done and not self.pinned:
                return

    def _settle(self, position: int) -> None:
        attempt = self.attempts.pop(position)
        attempt.future.release()
        result = attempt.outcome.result()
        if result is LOST:
            self._count_loss(position)
            return
        self.results[position] = result
        self.losses.clear()  # workers may come and go for as long as the work advances
        if not self.pinned:
            for argument in self.calls[position].arguments:
                if (future := self.scattered.pop(id(argument), None)) is not None:
                    future.release()


def _is_large(argument: Any) -> bool:
    """A job may hold rows, ids and metadata of any size."""
    if isinstance(argument, np.ndarray):
        return argument.nbytes >= LARGE_MESSAGE
    return isinstance(argument, BuildRequest)


async def _outcome(client: Any, future: Any) -> Any:
    """A task's result, or LOST if the fault was the cluster's and not the task's."""
    from distributed.scheduler import KilledWorker, NoValidWorkerError

    try:
        return await client.gather(future, asynchronous=True)
    except (KilledWorker, NoValidWorkerError, CancelledError):
        return LOST
    except MemoryError:
        raise AnnKnnError(f"A worker ran out of memory. {MEMORY_REMEDY}") from None
    except Exception:
        if future.status == "error":
            raise
        return LOST


def _workers(client: Any) -> dict[str, Worker]:
    """Asked of the scheduler itself, as `Client.scheduler_info` may be stale or list only some."""
    if client.status != "running":
        raise _no_scheduler(f"the client is {client.status}")
    try:
        identity = client.sync(client.scheduler.identity, callback_timeout=SCHEDULER_TIMEOUT)
    except OSError as error:
        raise _no_scheduler(str(error)) from None
    return {
        address: Worker(
            threads=worker["nthreads"],
            status=worker["status"],
            executing=bool(worker["metrics"].get("task_counts", {}).get("executing")),
        )
        for address, worker in identity["workers"].items()
    }


def _no_scheduler(cause: str) -> AnnKnnError:
    return AnnKnnError(
        f"The connection to the Dask scheduler is lost ({cause}). Check that the scheduler runs, "
        "and load or build the index again with a new client."
    )


def _no_worker(workers: dict[str, Worker]) -> AnnKnnError:
    if any(worker.status == "paused" for worker in workers.values()):
        return AnnKnnError(
            f"Dask has paused the workers for lack of memory, and none resumed in "
            f"{WORKER_TIMEOUT} seconds. {MEMORY_REMEDY}"
        )
    return AnnKnnError(
        f"The Dask cluster has had no worker for {WORKER_TIMEOUT} seconds. "
        "Start one, or work without the cluster."
    )
