class RPMode:
    ASIC_RP_CONTROL = 1
