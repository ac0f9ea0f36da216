"""Which trial runs next, and what becomes of it. Everything is in the record before anything acts on it."""

from collections import Counter, deque

from sweeper.folder import model_path, write_whole
from sweeper.jobs import Job, Outcome
from sweeper.plan import Plan
from sweeper.record import NONE, Part, Record, Study, Trial
from sweeper.search import Searcher

FAILURES_BEFORE_GIVING_UP = 8
ATTEMPTS = 4  # For a trial whose worker dies: it may be the trial that kills them.


class Agenda:
    def __init__(self, plan: Plan, record: Record, retry_failed: bool) -> None:
        self._record, self._space = record, plan.space
        self._searchers = {
            study: Searcher(study, each.domain, plan.space.search, each.budget, each.earlier)
            for study, each in plan.studies.items()
        }
        self._succeeded = any(
            t.state == "complete" and t.study.denoiser != NONE for t in record.trials.values()
        )
        self._failures: Counter[str] = Counter()
        self._deaths: Counter[int] = Counter()
        self.running: dict[int, Job] = {}

        inside = [trial for each in plan.studies.values() for trial in each.earlier]
        due = [t for t in inside if t.state == "started"]
        due += [t for t in inside + plan.outside if t.state == "complete" and record.missing(t)]
        self._due = deque(self._resumed(trial) for trial in sorted(due, key=lambda trial: trial.number))
        # If nothing has ever worked, the cause was probably not the trials, and may have been put right.
        retry = retry_failed or not self._succeeded
        self._retries = deque(self._resumed(t) for t in inside if retry and t.state == "failed")

    def drop_unready(self) -> None:
        """Leave out the studies of a backbone that could not be trained."""

        def ready(study: Study) -> bool:
            return all(
                Part("backbone", study.backbone, seed) in self._record.parts for seed in self._space.seeds
            )

        self._searchers = {study: searcher for study, searcher in self._searchers.items() if ready(study)}
        self._due = deque(job for job in self._due if ready(job.study))
        self._retries = deque(job for job in self._retries if ready(job.study))

    @property
    def waiting(self) -> int:
        fresh = sum(max(0, searcher.budget - searcher.started) for searcher in self._searchers.values())
        return fresh + len(self._due) + len(self._retries)

    @property
    def hopeless(self) -> bool:
        """Every denoiser has failed, and none has worked. A running trial may yet change that."""
        if self._succeeded or self._failures.total() < FAILURES_BEFORE_GIVING_UP:
            return False
        return all(self._failures[study.denoiser] for study in self._searchers if study.denoiser != NONE)

    def next_job(self) -> Job | None:
        if self.hopeless or not self.waiting:
            return None
        job = self._due.popleft() if self._due else self._fresh() or self._retries.popleft()
        self.running[job.trial] = job
        return job

    def should_prune(self, job: Job, probe: float) -> bool:
        return self._searchers[job.study].should_prune(job.trial, probe)

    def finish(self, job: Job, outcome: Outcome, *, pruned: bool = False) -> Trial:
        state = "failed" if outcome.error else "pruned" if pruned else "complete"
        if state != "complete":
            outcome.scores = []
        elif outcome.files:
            write_whole(model_path(self._record.folder, "trial", job.trial), outcome.files["denoiser"])
        self._record.append("finish", trial=job.trial, state=state, **outcome.fields("layers"))
        del self.running[job.trial]
        trial = self._record.trials[job.trial]
        if job.study in self._searchers:
            self._searchers[job.study].tell(trial)
        if job.study.denoiser != NONE:
            self._succeeded |= state == "complete"
            self._failures[job.study.denoiser] += state == "failed"
        return trial

    def lose(self, job: Job, cause: str) -> Trial | None:
        """The job's worker is gone. Run it again, or else return the trial as failed."""
        self._deaths[job.trial] += 1
        if self._deaths[job.trial] >= ATTEMPTS:
            return self.finish(job, Outcome(error=f"Its worker died {ATTEMPTS} times. {cause}"))
        self._due.appendleft(self.running.pop(job.trial))
        return None

    def _fresh(self) -> Job | None:
        """A trial for the study that has had the fewest, so that a partial run compares like with like."""
        unfilled = [(study, s) for study, s in self._searchers.items() if s.started < s.budget]
        if not unfilled:
            return None
        study, searcher = min(unfilled, key=lambda pair: pair[1].started)
        number = len(self._record.trials)
        self._record.append("start", trial=number, **study._asdict(), params=searcher.propose(number))
        return self._job(self._record.trials[number])

    def _resumed(self, trial: Trial) -> Job:
        if not trial.means:
            self._searchers[trial.study].resume(trial.number, trial.params)
        return self._job(trial)

    def _job(self, trial: Trial) -> Job:
        is_new = not trial.means
        probe = is_new and self._space.search.prunes and self._searchers[trial.study].can_prune
        keep_seed = self._space.seeds[0] if is_new else None
        return Job(trial.number, trial.study, trial.params, self._record.missing(trial), probe, keep_seed)
