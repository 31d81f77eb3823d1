/*
 * Every layer, once. Define LAYER before including this file.
 *
 * LAYER(ID, name, cat of its events, when it is on, what it records)
 *
 * A layer is on WITH_IO, WITH_REGIONS, or once --layers names it: ON_REQUEST, or if it
 * also needs libdftracer_NAME.so in the program, BY_PRELOAD, BY_WRAPPERS if the user may preload it
 * too, or BY_COLLECTOR if the program's own libraries load it. A cat of "" is the program's own.
 */
/* clang-format off */
LAYER(POSIX,    posix,    "POSIX", WITH_IO,      "file syscalls")
LAYER(AIO,      aio,      "POSIX", WITH_IO,      "Linux AIO requests")
LAYER(IO_URING, io_uring, "POSIX", WITH_IO,      "io_uring requests")
LAYER(FAULTS,   faults,   "MMAP",  ON_REQUEST,   "page faults on mapped files")
LAYER(STDIO,    stdio,    "STDIO", BY_PRELOAD,   "fread, fwrite and the rest of stdio")
LAYER(REGIONS,  regions,  "",      WITH_REGIONS, "the regions that a program marks")
LAYER(WAITS,    waits,    "WAIT",  ON_REQUEST,   "where each thread's time goes, and what it waits for")
LAYER(STACKS,   stacks,   "SAMPLE", ON_REQUEST,  "stacks of waits and slow calls, and samples of running threads")
LAYER(MARKERS,  markers,  "",      BY_COLLECTOR, "NVTX and ITT ranges, as regions")
LAYER(MAPPED,   mapped,   "MMAP",  WITH_IO,      "what mapped files take from storage")
LAYER(MPI,      mpi,      "MPIIO", BY_WRAPPERS,  "MPI-IO, and MPI's collectives, messages and waits")
LAYER(HDF5,     hdf5,     "h5d",   BY_WRAPPERS,  "HDF5's calls on files, datasets and attributes")
/* clang-format on */
