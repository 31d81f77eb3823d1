"""Remedies for parallel I/O, in the words of the library that the program itself calls."""

from __future__ import annotations

import re

from ..units import size
from .case import Case

NETCDF, HDF5, MPIIO, POSIX = "netcdf", "hdf5", "mpiio", "posix"


def library_of(case: Case, file: int) -> str:
    path = case.path_of(file)
    if re.search(r"\.nc4?$", path):
        return NETCDF
    if case.format_of(path) == "hdf5":
        return HDF5
    return MPIIO if file in case.mpiio_files else POSIX


def _hint(case: Case, file: int, hint: str) -> str:
    taker = {NETCDF: "nc_create_par", HDF5: "H5Pset_fapl_mpio"}.get(library_of(case, file))
    return f"the hint {hint} in the MPI_Info of {taker or 'MPI_File_open'}"


def collective(case: Case, file: int, op: str) -> str:
    library = library_of(case, file)
    if library == NETCDF:
        return (
            f"Make the variable's {op}s collective with nc_var_par_access(NC_COLLECTIVE), and "
            "give each call as much of it as you can."
        )
    if library != HDF5:
        return (
            f"Describe all of a rank's pieces with MPI_File_set_view, and {op} them with one "
            f"MPI_File_{op}_all, so that they are gathered into large {op}s."
        )
    if case.mpiio_files.get(file, {}).get(f"hdf5_collective_{op}"):
        return (
            f"The program asks for collective {op}s, but HDF5 made independent ones. "
            "H5Pget_mpio_no_collective_cause says why; often the type in memory is not the file's."
        )
    return (
        f"Select all of a rank's pieces in one H5D{op}, and make it collective: "
        "H5Pset_dxpl_mpio(H5FD_MPIO_COLLECTIVE), or `with dataset.collective` in h5py."
    )


def no_sieving(case: Case, op: str) -> str:
    abis = case.trace.value(
        """SELECT list(DISTINCT args ->> 'abi') FROM lifecycle
        WHERE name = 'wrapped' AND (args ->> 'layer') = 'mpi'"""
    )
    hint, parameter = f"romio_ds_{op}=disable", f"--mca fbtl_posix_{op}_datasieving 0"
    # Open MPI may be told to use ROMIO, which then reports its hints.
    is_romio = abis == ["mpich"] or any(use["is_romio"] for use in case.mpiio_files.values())
    way = f"The hint {hint} (in Open MPI, {parameter})"
    if is_romio or abis == ["openmpi"]:
        way = f"The hint {hint}" if is_romio else f"`mpirun {parameter}`"
    return f"{way} turns sieving off, but then each piece is a {op} of its own."


def aligned(case: Case, file: int, unit: int, is_stripe: bool) -> str:
    library, use = library_of(case, file), case.mpiio_files.get(file)
    if use and not use["independent_write"]:
        advice = (
            f"Give {_hint(case, file, f'striping_unit={unit}')}, and make the hint cb_buffer_size "
            "a multiple of it."
        )
    elif library == HDF5:
        advice = (
            f"Call H5Pset_alignment(fapl, {unit}, {unit}) before creating the file, and make each "
            f"rank's part a multiple of {size(unit)}."
        )
    elif library == NETCDF:
        advice = (
            f"Call nc_set_alignment({unit}, {unit}) before creating the file, and make each "
            f"rank's part a multiple of {size(unit)}."
        )
    else:
        advice = f"Pad the header and each rank's part to a multiple of {size(unit)}."
    return advice + " Or create the file with stripes of that part's size (lfs setstripe -S)." * (
        is_stripe
    )


def every_rank(case: Case, file: int, op: str) -> str:
    how = {
        NETCDF: "open the file in parallel (nc_create_par, nc_open_par)",
        HDF5: "open the file with H5Pset_fapl_mpio (driver='mpio' in h5py), and select a hyperslab",
    }.get(library_of(case, file), f"use MPI_File_{op}_at_all on the one file")
    return (
        f"One rank has one node's bandwidth, and the others wait. Let each rank {op} its own part: "
        f"{how}; or give each rank a file."
    )


def aggregators(case: Case, file: int, hosts: int) -> str:
    return (
        f"Give {_hint(case, file, f'cb_nodes={hosts}')}, for an aggregator on each host. "
        "On Lustre, also give the file as many stripes (striping_factor, or lfs setstripe -c)."
    )
