"""Training on the RTL, in Verilator."""

import os

from measure import REPEATS, Bench, Run, pytorch_seconds_a_step, show


def show_build(preset: str, cold: Run, warm: Run) -> None:
    """The two are the same run, and the first has built the simulator."""
    seconds = cold.wall_seconds - warm.wall_seconds
    value = f"{seconds:.1f} s ({cold.cpu_seconds - warm.cpu_seconds:.1f} s of CPU)"
    show(f"{preset}, RTL: cold build", value)


def show_cycles(preset: str, run: Run) -> None:
    cycles = run["cycles"] / run["tokens"]
    value = f"{cycles:.0f}, {run['utilization']:.1%} of {run['multipliers']:.0f} busy"
    show(f"{preset}, RTL: cycles a token", value)
    value = f"{run.cpu_seconds / run['cycles'] * 1e6:.2f} us"
    show(f"{preset}, RTL: CPU time a cycle", value)


def microgpt(bench: Bench) -> None:
    def fastest(threads: int) -> Run:
        runs = (
            bench.train("microgpt", "rtl", 1000, bench.names, threads=threads)
            for _ in range(REPEATS)
        )
        return min(runs, key=lambda run: run.wall_seconds)

    cold = bench.train("microgpt", "rtl", 1000, bench.names)
    one = fastest(1)
    show_build("microgpt", cold, one)
    show_cycles("microgpt", one)
    baseline = pytorch_seconds_a_step("microgpt") * one["steps"]
    for threads in sorted({1, 2, os.cpu_count() or 1}):
        run = one if threads == 1 else fastest(threads)
        seconds = run.wall_seconds
        value = f"{seconds:.2f} s, PyTorch {baseline:.2f} s: {seconds / baseline:.2f}x as long; "
        value += f"{one.wall_seconds / seconds:.2f}x the speed of one"
        show(f"microgpt, RTL: the command on the clock, simulators: {threads}", value)


def dense(bench: Bench) -> None:
    cold, warm = (bench.train("sensor", "rtl", 4, None) for _ in range(2))
    show_build("sensor", cold, warm)
    show_cycles("sensor", warm)


def wide(bench: Bench) -> None:
    run = bench.train("wide", "rtl", 1, bench.text)
    value = f"{run['utilization']:.1%} of {run['multipliers']:.0f}, {run['cycles']:,.0f} cycles"
    show("wide, RTL: multipliers busy over a step", value)
