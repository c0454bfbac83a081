/* The reset vector, and the two files of the image. The simulated SRAM starts as zeros. */
    .section .text.start, "ax"
    li sp, STACK
    call main
1:  j 1b

    .section .rodata
    .global model, model_end, records, records_end
model:
    .incbin "model.bin"
model_end:
records:
    .incbin "load.bin"
records_end:
