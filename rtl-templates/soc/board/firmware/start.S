/* The reset vector. A trap comes here too, so the firmware recovers from one as from a reset. */
    .section .start, "ax"
    .global start
start:
    la t0, start
    csrw mtvec, t0
    la sp, stack_top

    la t0, data_start
    la t1, data_end
    la t2, data_in_rom
copy_data:
    bgeu t0, t1, clear
    lw t3, 0(t2)
    sw t3, 0(t0)
    addi t0, t0, 4
    addi t2, t2, 4
    j copy_data

clear:
    la t1, zeros_end
clear_word:
    bgeu t0, t1, run
    sw zero, 0(t0)
    addi t0, t0, 4
    j clear_word

run:
    tail main
