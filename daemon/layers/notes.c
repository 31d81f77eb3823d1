#include "notes.h"

#include <gelf.h>

#define NT_STAPSDT 3
#define PROVIDER "dftracer"
#define NOTES_SIZE_MAX (1 << 20)
#define COPIED_BY_UPROBE 16

#ifdef __x86_64__
#define MACHINE EM_X86_64
static const unsigned char nop[] = {0x90};
#else
#define MACHINE EM_AARCH64
static const unsigned char nop[] = {0x1f, 0x20, 0x03, 0xd5};
#endif

/* The head of a note's description. Its provider, name and arguments follow. */
struct usdt_note {
    uint64_t address, base, semaphore;
};

static void end_elf(Elf **elf)
{
    elf_end(*elf);
}

/* 0 unless the address is in a loaded part of the file that has the flag. */
static uint64_t file_offset(Elf *elf, uint64_t address, unsigned flag)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & flag) && address >= segment.p_vaddr &&
            address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

static bool read_site(Elf *elf, int fd, const char *description, size_t size, const char *name,
                      struct probe_site *site)
{
    /* All that the kernel will copy: Lustre gives it only pages that are cached, as this does. */
    unsigned char instruction[COPIED_BY_UPROBE];
    struct usdt_note note;

    if (size < sizeof(note) + sizeof(PROVIDER) + strlen(name) + 1 ||
        memcmp(description + sizeof(note), PROVIDER, sizeof(PROVIDER)) ||
        memcmp(description + sizeof(note) + sizeof(PROVIDER), name, strlen(name) + 1))
        return false;
    memcpy(&note, description, sizeof(note));
    site->offset = file_offset(elf, note.address, PF_X);
    site->semaphore = file_offset(elf, note.semaphore, PF_W);
    return site->offset && site->semaphore &&
           pread(fd, instruction, sizeof(instruction), site->offset) >= (ssize_t)sizeof(nop) &&
           !memcmp(instruction, nop, sizeof(nop));
}

static bool repeats_semaphore(const struct probe_site *sites, size_t last)
{
    for (size_t i = 0; i < last; i++)
        if (sites[i].semaphore == sites[last].semaphore)
            return true;
    return false;
}

/* Adds a site of that name for each copy of the library that has none yet. */
static size_t read_notes(Elf *elf, int fd, Elf_Data *data, const char *name,
                         struct probe_site *sites, size_t count)
{
    size_t name_at, description_at;
    GElf_Nhdr header;

    for (size_t at = 0; data && count < PROBE_SITES_MAX &&
                        (at = gelf_getnote(data, at, &header, &name_at, &description_at));)
        if (header.n_type == NT_STAPSDT && header.n_namesz == sizeof("stapsdt") &&
            !memcmp((char *)data->d_buf + name_at, "stapsdt", sizeof("stapsdt")) &&
            read_site(elf, fd, (char *)data->d_buf + description_at, header.n_descsz, name,
                      &sites[count]))
            count += !repeats_semaphore(sites, count);
    return count;
}

__attribute__((constructor)) static void init_libelf(void)
{
    elf_version(EV_CURRENT);
}

int notes_find_probes(int fd, bool traps, struct probe_site sites[PROBE_SITES_MAX])
{
    Elf64_Ehdr head;
    GElf_Shdr header;
    size_t count = 0;
    ssize_t size = pread(fd, &head, sizeof(head), 0);

    if (size < 0)
        return -errno;
    /* Extended counts would let a sparse file ask libelf for any amount of memory. */
    if (size != sizeof(head) || head.e_ident[EI_CLASS] != ELFCLASS64 || head.e_machine != MACHINE ||
        !head.e_shnum || head.e_phnum == PN_XNUM)
        return 0;
    CLEANUP(end_elf) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    size_t budget = NOTES_SIZE_MAX;

    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_NOTE ||
            header.sh_size > budget)
            continue;
        budget -= header.sh_size;
        if (!traps)
            count = read_notes(elf, fd, elf_getdata(section, NULL), "arm", sites, count);
        count = read_notes(elf, fd, elf_getdata(section, NULL), "event", sites, count);
    }
    return count;
}
