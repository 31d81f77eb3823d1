/* Copies of the library that were linked into something else, where no wrapper can reach them. */
#ifndef DFT_WRAPPERS_STATIC_COPIES_H
#define DFT_WRAPPERS_STATIC_COPIES_H

/* At load. Those in shared libraries are reported at exit, when all are there. */
void static_copies_report_program(void);

#endif
