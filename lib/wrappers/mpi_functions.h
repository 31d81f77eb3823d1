/*
 * The MPI functions that are wrapped, each under its MPI_ and its PMPI_ name, since Fortran's
 * bindings call either. A row is the name, the cat, the traits of mpi_call.h, and a letter for each
 * parameter. A BIG row also has MPI 4's form with 64-bit counts, whose name ends in _c.
 *
 *   n count     t its datatype     N another count    o offset     S status     Z status, no bytes
 *   d dest      s source           r root             g tag        c communicator
 *   f file      F pointer to one   p path             a amode      i info       z size
 *   D disp      e etype            v filetype         R datarep    b flag
 *   q requests  k how many         w whence           - anything else
 */
/* clang-format off */
ROW(Init,                   env,        STARTS,     "--")
ROW(Init_thread,            env,        STARTS,     "----")
ROW(Finalize,               env,        ENDS,       "")

BIG(Send,                   p2p,        0,          "-ntdgc")
BIG(Bsend,                  p2p,        0,          "-ntdgc")
BIG(Rsend,                  p2p,        0,          "-ntdgc")
BIG(Ssend,                  p2p,        0,          "-ntdgc")
BIG(Recv,                   p2p,        0,          "-N-sgcS")
BIG(Mrecv,                  p2p,        0,          "-N--S")
BIG(Sendrecv,               p2p,        0,          "-ntdg-N-s-cZ")
BIG(Sendrecv_replace,       p2p,        0,          "-ntdgs-cZ")
BIG(Isend,                  p2p,        0,          "-ntdgc-")
BIG(Issend,                 p2p,        0,          "-ntdgc-")
BIG(Irecv,                  p2p,        0,          "-N-sgc-")
ROW(Probe,                  p2p,        0,          "sgcZ")
ROW(Mprobe,                 p2p,        0,          "sgc-Z")
ROW(Wait,                   p2p,        0,          "q-")
ROW(Waitall,                p2p,        0,          "kq-")
ROW(Waitany,                p2p,        0,          "kq--")
ROW(Waitsome,               p2p,        0,          "kq---")
/* These end requests too, whose handles may then be given out again. */
ROW(Test,                   p2p,        SILENT,     "q--")
ROW(Testall,                p2p,        SILENT,     "kq--")
ROW(Testany,                p2p,        SILENT,     "kq---")
ROW(Testsome,               p2p,        SILENT,     "kq---")
ROW(Request_free,           p2p,        SILENT,     "q")

ROW(Barrier,                collective, 0,          "c")
BIG(Bcast,                  collective, 0,          "-ntrc")
BIG(Reduce,                 collective, 0,          "--nt-rc")
BIG(Allreduce,              collective, 0,          "--nt-c")
BIG(Scan,                   collective, 0,          "--nt-c")
BIG(Exscan,                 collective, 0,          "--nt-c")
BIG(Reduce_scatter_block,   collective, 0,          "--nt-c")
ROW(Reduce_scatter,         collective, 0,          "-----c")
BIG(Gather,                 collective, 0,          "-N--N-rc")
ROW(Gatherv,                collective, 0,          "-------rc")
BIG(Scatter,                collective, 0,          "-N--N-rc")
ROW(Scatterv,               collective, 0,          "-------rc")
BIG(Allgather,              collective, 0,          "-N--ntc")
ROW(Allgatherv,             collective, 0,          "-------c")
BIG(Alltoall,               collective, 0,          "-N--ntc")
ROW(Alltoallv,              collective, 0,          "--------c")
ROW(Alltoallw,              collective, 0,          "--------c")
BIG(Neighbor_allgather,     collective, 0,          "-N--N-c")
ROW(Neighbor_allgatherv,    collective, 0,          "-------c")
BIG(Neighbor_alltoall,      collective, 0,          "-N--N-c")
ROW(Neighbor_alltoallv,     collective, 0,          "--------c")
ROW(Neighbor_alltoallw,     collective, 0,          "--------c")

ROW(Comm_dup,               comm,       0,          "c-")
ROW(Comm_create,            comm,       0,          "c--")
ROW(Comm_split,             comm,       0,          "c---")
ROW(Comm_split_type,        comm,       0,          "c----")
ROW(Cart_create,            topology,   0,          "c-----")
ROW(Win_create,             rma,        0,          "----c-")
ROW(Win_allocate,           rma,        0,          "---c--")
ROW(Win_free,               rma,        0,          "-")
ROW(Win_fence,              rma,        0,          "--")
ROW(Win_wait,               rma,        0,          "-")
ROW(Win_lock,               rma,        0,          "-d--")
ROW(Win_unlock,             rma,        0,          "d-")
ROW(Win_flush,              rma,        0,          "d-")
ROW(Win_flush_all,          rma,        0,          "-")

ROW(File_open,              MPIIO,      STARTS,     "cpaiF")
ROW(File_close,             MPIIO,      ENDS,       "F")
ROW(File_delete,            MPIIO,      0,          "p-")
ROW(File_sync,              MPIIO,      0,          "f")
ROW(File_seek,              MPIIO,      0,          "fow")
ROW(File_seek_shared,       MPIIO,      0,          "f--")
ROW(File_get_size,          MPIIO,      0,          "f-")
ROW(File_set_size,          MPIIO,      0,          "fz")
ROW(File_preallocate,       MPIIO,      0,          "fz")
ROW(File_set_atomicity,     MPIIO,      0,          "fb")
ROW(File_set_info,          MPIIO,      0,          "fi")
ROW(File_set_view,          MPIIO,      0,          "fDevRi")

#define TRANSFERS(verb, op) \
    BIG(File_##verb,                MPIIO, op,                                     "f-ntS") \
    BIG(File_##verb##_at,           MPIIO, op,                                     "fo-ntS") \
    BIG(File_##verb##_shared,       MPIIO, op | SHARED,                            "f-ntS") \
    BIG(File_##verb##_all,          MPIIO, op | COLLECTIVE,                        "f-ntS") \
    BIG(File_##verb##_at_all,       MPIIO, op | COLLECTIVE,                        "fo-ntS") \
    BIG(File_##verb##_ordered,      MPIIO, op | COLLECTIVE | SHARED,               "f-ntS") \
    BIG(File_i##verb,               MPIIO, op | NONBLOCKING,                       "f-ntq") \
    BIG(File_i##verb##_at,          MPIIO, op | NONBLOCKING,                       "fo-ntq") \
    BIG(File_i##verb##_shared,      MPIIO, op | NONBLOCKING | SHARED,              "f-ntq") \
    BIG(File_i##verb##_all,         MPIIO, op | NONBLOCKING | COLLECTIVE,          "f-ntq") \
    BIG(File_i##verb##_at_all,      MPIIO, op | NONBLOCKING | COLLECTIVE,          "fo-ntq") \
    BIG(File_##verb##_all_begin,    MPIIO, op | NONBLOCKING | COLLECTIVE,          "f-nt") \
    BIG(File_##verb##_at_all_begin, MPIIO, op | NONBLOCKING | COLLECTIVE,          "fo-nt") \
    BIG(File_##verb##_ordered_begin, MPIIO, op | NONBLOCKING | COLLECTIVE | SHARED, "f-nt") \
    ROW(File_##verb##_all_end,      MPIIO, op | COLLECTIVE,                        "f--") \
    ROW(File_##verb##_at_all_end,   MPIIO, op | COLLECTIVE,                        "f--") \
    ROW(File_##verb##_ordered_end,  MPIIO, op | COLLECTIVE,                        "f--")

TRANSFERS(read, READS)
TRANSFERS(write, WRITES)
/* clang-format on */
