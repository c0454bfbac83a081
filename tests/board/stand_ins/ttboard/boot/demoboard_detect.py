class DemoboardDetect:
    """Knows of no carrier until it has probed. main.py probes, and mpremote skips main.py."""

    CarrierPresent: "bool | None" = None
    # A test clears this for a board without its chip.
    is_seated = True

    @classmethod
    def probe(cls) -> bool:
        if cls.is_seated:
            cls.CarrierPresent = True
        return cls.is_seated
