"""The tables of wrapped functions, against the libraries' own headers."""

import re
import subprocess

import pytest
from support.tracer import ROOT
from support.wrapped import library

# What the parameter behind a letter must look like.
MPI_LETTERS = {
    "nNk": r"(int|MPI_Count) \w*count",
    "tev": r"MPI_Datatype \w+",
    "oDz": r"MPI_Offset \w+",
    "SZ": r"MPI_Status \*\w+",
    "d": r"int (dest|rank)",
    "s": r"int source",
    "r": r"int root",
    "g": r"int (send)?tag",
    "c": r"MPI_Comm \w+",
    "f": r"MPI_File \w+",
    "F": r"MPI_File \*\w+",
    "pR": r"const char \*\w+",
    "abw": r"int (amode|flag|whence)",
    "i": r"MPI_Info \w+",
    "q": r"MPI_Request (\*\w+|\w+\[\])",
}
HDF5_LETTERS = {
    "i": r"hid_t \w+(\[\])?",
    "t": r"hid_t \w*type_id(\[\])?",
    "m": r"hid_t mem_space_id(\[\])?",
    "f": r"hid_t file_space_id(\[\])?",
    "x": r"hid_t (dxpl|plist)_id",
    "l": r"hid_t \wapl_id",
    "pn": r"const char \*\w+",
    "a": r"unsigned flags",
    "zk": r"size_t \w+",
    "o": r"const hsize_t \*offset",
    "b": r"void \*buf",
}


def preprocess(text, *flags):
    command = ["cc", "-E", "-P", f"-I{ROOT}", *flags, "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def rows(layer):
    macros = """
        #define ROW(name, cat, traits, letters) @name letters;
        #define BIG(name, c, t, letters) ROW(name, c, t, letters) ROW(name##_c, c, t, letters)
        #define ONLY_ASYNC(name, c, t, letters) ROW(name##_async, c, t, "---" letters "-")
        #define ASYNC(name, ...) ROW(name, __VA_ARGS__) ONLY_ASYNC(name, __VA_ARGS__)
    """
    text = preprocess(f'{macros}\n#include "lib/wrappers/{layer}_functions.h"')
    prefix = "MPI_" if layer == "mpi" else ""
    return {prefix + n: re.sub(r'[" ]', "", s) for n, s in re.findall(r"@ ?(\w+)([^;]*);", text)}


def check_rows(layer, letters, *flags):
    """Returns the names that the header lacks."""
    header = " ".join(preprocess(f"#include <{layer}.h>", *flags).split())
    declared = dict(re.findall(r"\b((?:MPI_|H5)\w+) ?\(([^()]*)\)", header))
    for name, row in rows(layer).items():
        if name not in declared:
            continue
        parameters = [each.strip() for each in declared[name].split(",") if each != "void"]
        words = len(parameters) + declared[name].count("H5O_token_t")  # it takes two
        assert len(row) == words <= 12, name
        for letter, parameter in zip(row, parameters):
            pattern = next((letters[key] for key in letters if letter in key), None)
            assert letter == "-" or re.fullmatch(pattern, parameter), (name, letter, parameter)
    return set(rows(layer)) - set(declared)


def headers(package):
    return subprocess.check_output(["pkg-config", "--cflags", package], text=True).split()


def test_mpis_rows():
    assert check_rows("mpi", MPI_LETTERS, *headers("mpich")) == set()


def test_hdf5s_rows():
    newer = check_rows("hdf5", HDF5_LETTERS, *headers("hdf5-serial"))
    assert all(re.search(r"_(async|multi|token|chunk[12])$", name) for name in newer)


@pytest.mark.soak
def test_the_newest_hdf5s_rows(newest):
    assert check_rows("hdf5", HDF5_LETTERS, f"-I{newest.parent}/include") == {"H5Dread_chunk"}


@pytest.mark.parametrize("layer", ["mpi", "hdf5"])
def test_a_library_exports_its_rows_and_needs_only_libc(layer):
    listing = subprocess.check_output(["nm", "-Dj", "--defined-only", library(layer)], text=True)
    names = {re.sub("^PMPI", "MPI", name) for name in listing.split()}
    assert names - {"_.stapsdt.base"} == {*rows(layer), "dlclose", "__asan_default_options"}
    dynamic = subprocess.check_output(["readelf", "-d", library(layer)], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert all(re.match(r"libc\.|libdl\.|libpthread\.|ld-linux", name) for name in needed)
