// A plugin for QEMU 7 that counts how often each instruction runs. Its arguments are
// `clear=ADDRESS,dump=ADDRESS,log=PATH`: at `dump`, the counts since `clear` become a line of JSON.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Debian ships no qemu-plugin.h.
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*translate)(uint64_t, void *));
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
void qemu_plugin_register_vcpu_insn_exec_cb(void *instruction, void (*run)(unsigned, void *),
                                            int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_inline(void *instruction, int op, void *to, uint64_t add);
int qemu_plugin_version = 1;

// On every board, the code lies within one aligned span of this many bytes.
#define SPAN (4 << 20)
static uint64_t counts[SPAN / 2], clear_at, dump_at;
static FILE *file;

static void clear(unsigned cpu, void *data) { memset(counts, 0, sizeof counts); }

static void dump(unsigned cpu, void *data) {
    const char *comma = "";
    fputs("{", file);
    for (uint64_t at = 0; at < SPAN; at += 2) {
        if (counts[at / 2] == 0) continue;
        fprintf(file, "%s\"%" PRIu64 "\":%" PRIu64, comma, dump_at / SPAN * SPAN + at, counts[at / 2]);
        comma = ",";
    }
    fputs("}\n", file);
    fflush(file);
}

static void translate(uint64_t id, void *block) {
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        void *instruction = qemu_plugin_tb_get_insn(block, index);
        uint64_t at = qemu_plugin_insn_vaddr(instruction);
        if (at == clear_at || at == dump_at)
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, at == clear_at ? clear : dump, 0, NULL);
        else
            qemu_plugin_register_vcpu_insn_exec_inline(instruction, 0, &counts[at % SPAN / 2], 1);
    }
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    if (argc != 3) return 1;
    clear_at = strtoull(strchr(argv[0], '=') + 1, NULL, 10);
    dump_at = strtoull(strchr(argv[1], '=') + 1, NULL, 10);
    file = fopen(strchr(argv[2], '=') + 1, "w");
    qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
    return file == NULL;
}
