/* Where the firmware lies. start.S fills .data and .bss at each reset, and leaves .lasting alone. */
INCLUDE generated/regions.ld
ENTRY(start)

/* More than the deepest call takes. */
STACK_BYTES = 1536;

SECTIONS {
    .text : { KEEP(*(.start)) *(.text .text.* .rodata .rodata.* .srodata .srodata.*) . = ALIGN(4); } > rom
    .data : { data_start = .; *(.data .data.* .sdata .sdata.*) . = ALIGN(4); data_end = .; } > sram AT > rom
    .bss (NOLOAD) : { *(.bss .bss.* .sbss .sbss.* COMMON) . = ALIGN(4); zeros_end = .; } > sram
    .lasting (NOLOAD) : { *(.lasting) } > sram
    .stack (NOLOAD) : { . += STACK_BYTES; } > sram
    /DISCARD/ : { *(.eh_frame) }
}

data_in_rom = LOADADDR(.data);
stack_top = ORIGIN(sram) + LENGTH(sram);
