// The vector table. newlib's `_start` does the rest.
#include <stdint.h>
#include <stdlib.h>

#define CPACR (*(volatile uint32_t *)0xE000ED88)

extern char stack_top[];
void _start(void);

void reset(void) {
    CPACR |= 0xF << 20; // Turns the FPU on.
    __asm__ volatile("dsb; isb");
    _start();
}

static void fault(void) { _Exit(70); }

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
