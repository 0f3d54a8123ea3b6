"""Folds that share their passes: each runs in a thread, until all of them need one."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from taut import parallel

# Seconds that a pass waits for a fold that is busy with something else. No answer depends on it.
_PATIENCE = 3.0


class Lockstep[Question, Answer]:
    """The last of the `members` to ask calls `serve` for them all."""

    def __init__(self, serve: Callable[[list[Question]], Sequence[Answer]], members: int) -> None:
        self._serve, self._members = serve, members
        self._waiting: list[tuple[Question, Future[Answer]]] = []
        self._changed, self._is_serving = threading.Condition(), False

    def ask(self, question: Question) -> Answer:
        answer: Future[Answer] = Future()
        deadline = time.monotonic() + _PATIENCE
        with self._changed:
            self._waiting.append((question, answer))
        while not answer.done():
            parallel.stop_if_cancelled()
            if batch := self._turn(answer, deadline):
                answers = self._serve([asked for asked, _ in batch])
                with self._changed:
                    for (_, waited), given in zip(batch, answers, strict=True):
                        waited.set_result(given)
                    self._is_serving = False
                    self._changed.notify_all()
        return answer.result()

    def _turn(
        self, answer: Future[Answer], deadline: float
    ) -> list[tuple[Question, Future[Answer]]]:
        """The questions that are this thread's to serve, or none after a short wait."""
        with self._changed:
            if answer.done():
                return []
            is_due = len(self._waiting) >= self._members or time.monotonic() > deadline
            if self._is_serving or not is_due:
                self._changed.wait(0.1)
                return []
            batch, self._waiting, self._is_serving = self._waiting, [], True
            return batch

    def leave(self) -> None:
        with self._changed:
            self._members -= 1
            self._changed.notify_all()
