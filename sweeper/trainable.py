"""A job as Ray Tune sees it."""

from typing import Any

from ray import tune

from sweeper.worker import Inputs, Worker


class SweepJob(tune.Trainable):
    """One step is the probe and the next is the rest. The actor is reused, and its `Worker` with it."""

    def setup(self, config: dict[str, Any], inputs: Inputs) -> None:  # type: ignore[override]
        self._worker = Worker(inputs)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._steps = self._worker.run(new_config["job"])
        return True

    def step(self) -> dict[str, Any]:
        final, outcome = next(self._steps)
        return {"final": final, "outcome": outcome}
