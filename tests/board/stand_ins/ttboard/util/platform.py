import machine


def write_ui_in_byte(value: int) -> None:
    for index, pin in enumerate(machine.UI_IN):
        pin.value(value >> index & 1)
