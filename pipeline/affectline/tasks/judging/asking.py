"""Asking the judge several questions at a time, until each has a usable reply or no attempt left."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from affectline.errors import AffectlineError, ProjectError
from affectline.progress import Progress, no_progress
from affectline.tasks.judging.prompts import REMINDERS
from affectline.tasks.judging.replies import Question, Replies

if TYPE_CHECKING:
    from affectline.tasks.judging.client import Client

FLUSH_EVERY_S = 2.0
FAILURES_IN_A_ROW = 10


@dataclass
class Asker:
    """Asks the judge the questions that have no stored reply, and stores the replies."""

    replies: Replies
    retry_failed: bool = False
    progress: Progress = no_progress
    _failures_in_a_row: int = 0

    def ensure_replies(self, title: str, questions: Sequence[Question[object]]) -> None:
        if not (pending := [question for question in dict.fromkeys(questions) if self._attempts(question)]):
            return
        if find_spec("openai") is None:
            raise ProjectError("A judge needs the openai package. Run `pip install 'affectline[language]'`.")
        # Nothing is paid for that cannot be kept.
        self.replies.folder.mkdir(parents=True, exist_ok=True)
        with self.progress(title, len(pending)) as advance:
            try:
                asyncio.run(self._ask_all(iter(pending), advance))
            finally:
                self.replies.flush()

    def _attempts(self, question: Question[object]) -> int:
        if self.retry_failed and self.replies.value(question) is None:
            return len(REMINDERS)
        return self.replies.attempts_left(question)

    async def _ask_all(self, pending: Iterator[Question[object]], advance: Callable[[int], None]) -> None:
        from affectline.tasks.judging.client import Client

        async def work() -> None:
            for question in pending:
                await self._ask(client, question)
                advance(1)

        client = Client(self.replies.judge)
        workers = {asyncio.create_task(work()) for _ in range(self.replies.judge.concurrency)}
        try:
            running = workers
            while running:
                done, running = await asyncio.wait(
                    running, timeout=FLUSH_EVERY_S, return_when=asyncio.FIRST_EXCEPTION
                )
                self.replies.flush()
                for worker in done:
                    worker.result()
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            await client.close()

    async def _ask(self, client: "Client", question: Question[object]) -> None:
        *earlier, last = question.prompt
        is_new = not self.replies.to(question)
        for reminder in REMINDERS[-self._attempts(question) :]:
            reply = await client.ask((*earlier, last + reminder))
            self.replies.add(question, reply)
            # Those known to fail are not counted, or a run with only such questions left could never end.
            self._failures_in_a_row = self._failures_in_a_row + is_new if reply.transient else 0
            if self._failures_in_a_row >= FAILURES_IN_A_ROW:
                raise AffectlineError(
                    f"The judge failed {FAILURES_IN_A_ROW} questions in a row, the last with {reply.error}. "
                    "Check the server, raise the timeout, or lower the concurrency."
                )
            if reply.text is None or self.replies.value(question) is not None:
                return
