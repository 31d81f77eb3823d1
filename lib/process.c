#include "process.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

struct dft_process dft_own_process __attribute__((visibility("hidden"), used));

DFT_NOTE(DFT_NOTE_PROCESS, "dft_own_process - .");

static bool is_permanent(const struct dl_phdr_info *object)
{
    if ((uintptr_t)object->dlpi_phdr == getauxval(AT_PHDR))
        return true;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        for (const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
             entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_FLAGS_1 && entry->d_un.d_val & DF_1_NODELETE)
                return true;
    }
    return false;
}

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

static void read_notes(const struct dl_phdr_info *object, const char *notes, size_t size,
                       struct dft_copies *copies)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t name_at = at + sizeof(*note);
        size_t word_at = name_at + padded(note->n_namesz);

        at = word_at + padded(note->n_descsz);
        if (at > size || note->n_namesz != sizeof(DFT_NOTE_NAME) ||
            memcmp(notes + name_at, DFT_NOTE_NAME, sizeof(DFT_NOTE_NAME)) != 0)
            continue;
        if (note->n_type == DFT_NOTE_PRELOAD)
            copies->preloaded = true;
        if (note->n_type != DFT_NOTE_PROCESS || !is_permanent(object))
            continue;

        struct dft_process *process =
            (void *)(notes + word_at + *(const int32_t *)(notes + word_at));
        copies->is_own_permanent |= process == &dft_own_process;
        if (!copies->permanent)
            copies->process = process;
        copies->permanent = true;
    }
}

/* Tools that rewrite ELF files can leave a note segment that nothing maps. */
static bool is_mapped(const struct dl_phdr_info *object, const ElfW(Phdr) * notes)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *load = &object->dlpi_phdr[i];

        if (load->p_type == PT_LOAD && load->p_flags & PF_R && notes->p_vaddr >= load->p_vaddr &&
            notes->p_vaddr + notes->p_memsz <= load->p_vaddr + load->p_filesz)
            return true;
    }
    return false;
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *copies)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_NOTE && is_mapped(object, segment))
            read_notes(object, (const char *)(object->dlpi_addr + segment->p_vaddr),
                       segment->p_memsz, copies);
    }
    return 0;
}

struct dft_copies dft_find_copies(void)
{
    struct dft_copies copies = {.process = &dft_own_process};

    dl_iterate_phdr(visit_object, &copies);
    copies.owner = copies.process == &dft_own_process;
    return copies;
}
