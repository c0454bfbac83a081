"""Compiles Verilog with slang, whose arguments it takes. The exit status is 1 after an error."""

import shlex
import sys

from pyslang.driver import Driver

driver = Driver()
driver.addStandardArgs()
is_accepted = (
    driver.parseCommandLine(shlex.join(["slang", *sys.argv[1:]]))
    and driver.processOptions()
    and driver.parseAllSources()
    and driver.runFullCompilation(quiet=True)
)
sys.exit(not is_accepted)
