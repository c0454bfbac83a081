# Verilator's own makefile, with one more target: `runtime` builds the objects that are the same for every chip.
include Vbench.mk

.PHONY: runtime
runtime: $(VK_GLOBAL_OBJS)
