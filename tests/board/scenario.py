"""`scenario.py IMAGE NAME [HZ]` sets the simulated board up, and runs the image's own driver on it.

With a clock, the board has a UART. Without one it is the demo board.
"""

import json
import os
import sys

IMAGE, SCENARIO = os.getcwd() + "/" + sys.argv[1], sys.argv[2]
sys.path[:0] = [IMAGE, __file__.rsplit("/", 1)[0] + "/stand_ins"]

import driver  # noqa: E402
import wires  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# The mishaps include resets, after which the driver must set the read delay for these wires again.
RETURN_DELAYS_NS = {"long_wires": 45, "mishaps": 45, "too_long_wires": 90}
PROJECTS = {"other_shuttle": "tt_um_other", "unsafe": "tt_um_unsafe", "forced": "tt_um_unsafe"}
CLOCKS_HZ = {"slow_clock": 5_000_000, "lowest_clock": 10_000_000, "highest_clock": 60_000_000}
SD2 = 1 << 4
BOARD_FAULTS = {"stuck_high": SD2, "other_project": 1, "dead_address_line": 20}


def on_demo_board() -> None:
    import demo_board
    import machine

    os.chdir("/")
    from ttboard import demoboard
    from ttboard.boot.demoboard_detect import DemoboardDetect

    demo_board.time = wires  # type: ignore[assignment]
    demoboard.DemoBoard.is_clock_connected = SCENARIO != "no_clock"
    DemoboardDetect.is_seated = SCENARIO != "no_carrier"
    if SCENARIO != "no_pmod" and driver.Image(IMAGE).chip["memory"] == "psram":
        wires.tell("pmod", 1000 * RETURN_DELAYS_NS.get(SCENARIO, 20))
    if SCENARIO == "dip_switch":
        demoboard.CLOSED_SWITCHES.append(5)
    if SCENARIO in BOARD_FAULTS:
        wires.tell(SCENARIO, BOARD_FAULTS[SCENARIO])
    if SCENARIO == "run":
        # The run must import the firmware by itself.
        del sys.modules["ttboard.demoboard"]

    # As mpremote leaves the board: in the folder that it lends, with the pins as they were at boot.
    os.chdir(IMAGE)
    machine.UI_IN[0].value(1)
    try:
        if SCENARIO == "run":
            demo_board.run()
        project, clock_hz = PROJECTS.get(SCENARIO), CLOCKS_HZ.get(SCENARIO)
        after_power_up(demo_board.connect(".", project, clock_hz, force=SCENARIO == "forced"))
    finally:
        assert machine.UI_IN[0].level == 0, "the firmware would take ui_in[0] for a closed switch"
        assert os.getcwd() == IMAGE


def on_fpga() -> None:
    import serial_port

    serial_port.time = wires  # type: ignore[assignment]
    link = serial_port.SerialLink("simulated")
    for command, argument in [
        ("clock", int(sys.argv[3])),
        ("reset", 1),
        ("microseconds", 2),
        ("reset", 0),
    ]:
        wires.tell(command, argument)
    # An earlier host was stopped in the middle of a frame.
    wires.transfer(bytes((driver.WRITE_BIT | driver.STEPS,)))
    if SCENARIO == "run":
        sys.argv[1:] = ["simulated"]
        serial_port.main()
    after_power_up(driver.Driver(link, driver.Image(IMAGE)))


def expect_problem(start: str, call: "Callable[..., object]", *arguments: object) -> None:
    try:
        call(*arguments)
    except driver.Problem as problem:
        assert str(problem).startswith(start), problem
    else:
        raise AssertionError("no problem: " + start)


def pulse_reset() -> None:
    for command, argument in [("reset", 1), ("microseconds", 2), ("reset", 0), ("microseconds", 2)]:
        wires.tell(command, argument)


def recover_from_mishaps(host: driver.Driver) -> None:
    """Learns what the scenario `learn` does, with a damaged file and two resets on the way."""
    host.load()
    host.learn("abb\n" * 4)
    host.dump(host.image.path("early.bin"))

    # One bit of the first record's address, which that record's own checksum does not cover.
    with open(host.image.path("early.bin"), "rb") as file:
        damaged = bytearray(file.read())
    damaged[20] ^= 4
    with open(host.image.path("damaged.bin"), "wb") as copy:
        copy.write(damaged)
    send = host.link.send
    host.link.send = None  # type: ignore[method-assign, assignment]
    expect_problem("damaged.bin is damaged", host.load, "damaged.bin")
    expect_problem("train.bin is not a file for this call", host.load, "train.bin")

    def send_and_reset_after_a_start(frames: bytearray) -> None:
        send(frames)
        if frames[0] == driver.WRITE_BIT | driver.CONTROL and frames[1] & driver.START:
            wires.tell("microseconds", 30)
            pulse_reset()

    host.link.send = send_and_reset_after_a_start  # type: ignore[method-assign]
    expect_problem("the chip stopped early", host.learn, "abb")
    host.link.send = send  # type: ignore[method-assign]
    cut_off = "the weights are not loaded, or a step was cut off"
    expect_problem(cut_off, host.learn, "abb")
    expect_problem(cut_off, driver.Driver(host.link, host.image).logits, [0])
    expect_problem(cut_off, host.dump, host.image.path("early.bin"))

    host.load("early.bin")
    # A reset between two calls does no harm.
    pulse_reset()
    host.learn("abb\n" * 6)
    print("exact" if host.dump(host.image.path("dump.bin")) else "departed")


def learn_labels(host: driver.Driver) -> None:
    """Learns the steps of steps.json, and after each predicts the label of its first example."""
    host.load()
    with open(host.image.path("steps.json")) as file:
        steps = json.load(file)
    readings, label = steps[0][0]
    expect_problem("an example has 1 to", host.predict, readings[1:])
    expect_problem("readings and tokens are integers", host.predict, [0.5, 1])
    expect_problem("this model has a head", host.sample)
    refusal = "a label is an integer" if isinstance(label, int) else "other is not one of"
    expect_problem(refusal, host.queue, [(readings, "other")] * len(steps[0]))
    for batch in steps:
        host.queue(batch)
        host.take_steps()
        assert host.loss() >= 0
        answer = host.predict(batch[0][0])
    print("exact" if host.dump(host.image.path("dump.bin")) else "departed")
    print(answer)


def after_power_up(host: driver.Driver) -> None:
    host.start()
    if SCENARIO == "run":
        host.load()
        host.load("dump.bin")
        is_encoder = host.image.facts["sampling"]["mask_token"] is not None
        print("likeliest:", host.sample("a_" if is_encoder else "", temperature=0))
    elif SCENARIO == "learn":
        host.load()
        print("loss", host.learn("abb\r\n" * 10))
        print("exact" if host.dump("dump.bin") else "departed")
        host.learn("abc")
    elif SCENARIO == "labels":
        learn_labels(host)
    elif SCENARIO == "mishaps":
        recover_from_mishaps(host)
    elif SCENARIO == "saturations":
        host.load()
        host.train()
        print("counted", host.saturations())
    elif SCENARIO in ("lowest_clock", "long_wires", "planted"):
        host.run()
    elif SCENARIO == "single_steps":
        host.test_latches()
        print("fault:", host.find_fault())
    elif SCENARIO == "dead_address_line":
        host.test_memory()
    elif SCENARIO == "endless_run":
        host.load()
        host.load("sample.bin")
        host.chip.run(0, 0, 0)
    elif SCENARIO == "no_program":
        host.load()
        host.chip.write(0, bytes([0xFF]) * 64)
        host.train()
    elif SCENARIO == "flipped_bit":
        load = host.load

        def load_and_flip(name: str = "load.bin") -> None:
            load(name)
            address = [record[1] for record in host.image.records("check.bin")][0]
            host.chip.write(address, bytes((host.chip.read(address, 1)[0] ^ 0x20,)))

        host.load = load_and_flip  # type: ignore[method-assign]
        host.run()


try:
    on_fpga() if sys.argv[3:] else on_demo_board()
except driver.Problem as problem:
    print("problem:", problem)
