"""The progress bar of a long call, on stderr. A stage is one part of a call, such as training."""

import time

from tqdm import tqdm

# A shorter call shows nothing, so that a loop or a search of many such calls stays quiet.
QUIET_SECONDS = 1.0


class Bar:
    """Shows each stage in turn, and leaves nothing behind."""

    def __init__(self) -> None:
        self.shown_from = time.monotonic() + QUIET_SECONDS
        self.bar: tqdm | None = None

    def show(self, stage: str, done: int, total: int, loss: float | None) -> None:
        if time.monotonic() < self.shown_from:
            return
        if self.bar is None or self.bar.desc != stage or done < self.bar.n:
            self.close()
            self.bar = tqdm(desc=stage, initial=done, total=total, unit="", leave=False)
        if loss is not None:
            self.bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
