/* QEMU's mps2-an386. It loads `.data` straight into RAM. */
MEMORY {
  FLASH (rx) : ORIGIN = 0, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x21000000, LENGTH = 16M
}

ENTRY(reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text .text.* .rodata .rodata.*)
    KEEP(*(.init))
    KEEP(*(.fini))
  } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { *(.data .data.*) } > RAM
  .bss : {
    __bss_start__ = .;
    *(.bss .bss.* COMMON)
    __bss_end__ = .;
  } > RAM
  end = .;
  __end__ = .;
}
